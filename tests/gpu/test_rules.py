"""The pretend GPU keeps CUDA's rules. With a real card at hand, that is held to the same tests."""

import pytest
import torch


def test_devices_do_not_mix(gpu):
    ones = torch.ones(3, device="cuda")
    assert (ones + torch.tensor(1.0)).device == torch.device("cuda", 0)
    assert ones[torch.tensor([0])].is_cuda
    with pytest.raises(RuntimeError, match="same device"):
        ones + torch.ones(3)
    with pytest.raises(RuntimeError, match="same device"):
        torch.stack([ones, torch.ones(3)])
    with pytest.raises(RuntimeError, match="indices should be"):
        torch.ones(3)[ones.long()]


def test_numpy_needs_a_copy_on_the_host(gpu):
    ones = torch.ones(3, device="cuda")
    with pytest.raises(TypeError, match="to numpy"):
        ones.numpy()
    ones.cpu().numpy()[:] = 5
    assert ones.tolist() == [1, 1, 1]


def test_an_lstm_has_no_gradient_in_eval_mode(gpu):
    lstm = torch.nn.LSTM(2, 2).to("cuda").eval()
    with pytest.raises(RuntimeError, match="only be called in training mode"):
        lstm(torch.ones(3, 1, 2, device="cuda"))[0].sum().backward()


def test_a_capture_changes_nothing_and_a_replay_runs_no_python(gpu):
    total, graph, factors = torch.ones(2, device="cuda"), torch.cuda.CUDAGraph(), [2]
    with torch.cuda.graph(graph):
        result = total.mul_(factors[0]) + 1
    assert total.tolist() == [1, 1]
    factors[0] = 100
    graph.replay()
    graph.replay()
    assert (total.tolist(), result.tolist()) == ([4, 4], [5, 5])


def test_a_graph_cannot_wait_for_the_host(gpu):
    ones = torch.ones(2, device="cuda")
    with (
        pytest.raises(RuntimeError, match="captur"),
        torch.cuda.stream(torch.cuda.current_stream()),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        ones.sum().item()

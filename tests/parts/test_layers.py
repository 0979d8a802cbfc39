from copy import deepcopy

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from touchline.parts.experience.rollout.samples import as_samples
from touchline.parts.networks.layers import Mlp
from touchline.parts.networks.memory import Gru

sizes = st.integers(1, 4)


@given(sizes, st.integers(1, 6), sizes, st.integers(0, 99))
def test_the_gru_is_torchs_on_each_agents_sequence_cut_at_its_starts(envs, steps, agents, seed):
    torch.manual_seed(seed)
    gru, oracle = Gru(3, 5, agents), nn.GRU(3, 5)
    oracle.load_state_dict({f"{name}_l0": weight for name, weight in gru.state_dict().items()})
    features, memory = torch.randn(envs, steps, agents, 3), torch.randn(envs, agents, 5)
    starts = torch.rand(envs, steps, agents) < 0.3
    outputs, last = gru.run(features.view(-1, 3), memory.view(-1, 5), starts.flatten())
    for env in range(envs):
        for agent in range(agents):
            state = memory[env, agent][None]
            for step in range(steps):
                _, state = oracle(
                    features[env, step, agent][None], None if starts[env, step, agent] else state
                )
                torch.testing.assert_close(
                    outputs.view(envs, steps, agents, 5)[env, step, agent], state[0]
                )
            torch.testing.assert_close(last.view(envs, agents, 5)[env, agent], state[0])


@given(st.integers(1, 30), sizes, sizes, st.integers(1, 12))
def test_chunks_hold_every_step_once_and_never_span_two_envs(steps, envs, agents, longest):
    grid = torch.cartesian_prod(
        *(torch.arange(1, size + 1) for size in (steps, envs, agents))
    ).view(steps, -1, 3)
    samples = as_samples({"where": grid, "memory/actor": grid}, envs, longest)
    chunks = samples["where"].view(len(samples["where"]), -1, agents, 3)
    assert chunks.shape[1] <= longest
    real = chunks[chunks[..., 0] > 0]
    assert sorted(real.tolist()) == grid.view(-1, 3).tolist()
    for chunk, memory in zip(chunks, samples["memory/actor"], strict=True):
        assert torch.equal(memory, chunk[0])
        kept = chunk[chunk[:, 0, 0] > 0]
        assert torch.equal(
            kept - kept[0],
            (torch.arange(len(kept))[:, None, None] * torch.tensor([1, 0, 0])).expand_as(kept),
        )


def test_layer_norm_spares_inputs_that_it_would_erase():
    for width, is_shift_seen in ((1, True), (2, True), (8, False)):
        mlp, row = Mlp([width, 3], "ReLU", input_layer_norm=True), torch.randn(1, width)
        assert torch.allclose(mlp(row), mlp(row + 1), atol=1e-5) != is_shift_seen


@given(
    st.lists(st.integers(1, 70), min_size=2, max_size=4),
    st.sampled_from(["Tanh", "ReLU", "ELU"]),
    st.booleans(),
)
def test_collecting_sees_the_outputs_that_learning_does_however_the_weights_change(
    widths, activation, layer_norm
):
    torch.manual_seed(0)
    mlp, kept = Mlp(widths, activation, layer_norm=layer_norm), []
    changes = {
        "none": lambda weight: None,
        "in place": lambda weight: weight.data.mul_(0.5),
        "moved": lambda weight: setattr(weight, "data", weight.data + 0.1),
    }
    for rows, change in [
        (1, "none"),
        (1, "in place"),
        (1, "moved"),
        (5, "none"),
        (5, "none"),
        (3000, "none"),
    ]:
        for weight in mlp.parameters():
            changes[change](weight)
        features = torch.randn(rows, widths[0])
        with torch.inference_mode():
            collected = mlp(features)
        kept.append((collected, mlp(features).detach()))
    for collected, learned in kept:  # afterwards, since a rollout keeps them without copying
        torch.testing.assert_close(collected, learned, rtol=1e-4, atol=1e-4)


def test_a_copy_collects_with_its_own_weights():
    mlp, features = Mlp([3, 8, 2], "Tanh"), torch.ones(1, 3)
    with torch.inference_mode():
        before = mlp(features)
    copy = deepcopy(mlp)
    copy.output.bias.data += 1
    with torch.inference_mode():
        torch.testing.assert_close((mlp(features), copy(features)), (before, before + 1))


def test_a_copied_policy_normalises_by_the_statistics_that_it_is_given(train):
    first, second = (train(seed=seed, normalize=True).model for seed in (0, 1))
    raw = {"observation": np.full((1, 4), 0.1, np.float32)}
    copy = deepcopy(first.policies["agent"])
    copy.load_state_dict(second.policies["agent"].state_dict())
    assert torch.equal(
        *(policy.pipeline(raw)["observation"] for policy in (copy, second.policies["agent"]))
    )
    assert not torch.equal(
        *(policy.pipeline(raw)["observation"] for policy in (copy, first.policies["agent"]))
    )

"""A model as a torch module, and saved by itself."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from toy_envs import Signal

import touchline
from touchline import InputError

NESTED = spaces.Dict(
    arm=spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Discrete(3, start=1)]),
    picture=spaces.Box(0, 255, (36, 36, 3), np.uint8),
)
SEEN = torch.tensor(np.random.default_rng(0).normal(size=(4, 5, 3)), dtype=torch.float32)


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_its_gradient_is_the_slope_of_predict(train, algo):
    model = train(
        "Pendulum-v1", algo, normalize=True, policy_kwargs={"activation_fn": "Tanh"}
    ).model
    seen = SEEN[0].clone().requires_grad_()
    actions = model.module()(seen)
    np.testing.assert_allclose(actions.detach(), model.predict(SEEN[0])[0], atol=1e-5)
    actions.sum().backward()
    nudge = torch.tensor([0.01, 0, 0])
    slopes = (model.predict(SEEN[0] + nudge)[0] - model.predict(SEEN[0] - nudge)[0]) / 0.02
    np.testing.assert_allclose(seen.grad[:, 0], slopes[:, 0], rtol=0.02, atol=1e-4)


def test_changing_it_leaves_the_model_alone(train):
    model = train("Pendulum-v1", normalize=True).model
    before = model.predict(SEEN[0])[0]
    module = model.module()
    optimiser = torch.optim.SGD(module.parameters(), 0.1)
    module(SEEN[0]).sum().backward()
    optimiser.step()
    assert not np.allclose(module(SEEN[0]).detach(), before, atol=1e-3)
    for tensor in module.state_dict().values():
        tensor.zero_()
    np.testing.assert_array_equal(model.predict(SEEN[0])[0], before)


def test_it_carries_a_stack_and_a_memory_through_torch_export(train):
    settings = {"frame_stack": 2, "normalize": True, "policy_kwargs": {"lstm_hidden_size": 4}}
    model = train("Pendulum-v1", "ppo_lstm", **settings).model
    module = model.module()
    batch = {0: torch.export.Dim("batch")}
    example = (SEEN[0, :2].clone(), module.initial_state(2))
    shapes = (batch, dict.fromkeys(example[1], batch))
    exported = torch.export.export(module, example, dynamic_shapes=shapes).module()
    state, own_state, exported_state = None, None, module.initial_state(5)
    for seen in SEEN:
        expected, state = model.predict(seen, state)
        actions, own_state = module(seen, own_state)
        np.testing.assert_allclose(actions.detach(), expected, atol=1e-5)
        actions, exported_state = exported(seen, exported_state)
        np.testing.assert_allclose(actions.detach(), expected, atol=1e-5)


def test_it_takes_nested_observations_and_images_as_floats(train):
    model = train(partial(Signal, NESTED, spaces.Box(-9, 9, (2,))), n_timesteps=8, n_steps=4).model
    picture = torch.arange(2 * 36 * 36 * 3).reshape(2, 36, 36, 3) % 256
    seen = {"arm": (SEEN[0, :2, :2], torch.tensor([3, 1])), "picture": picture.byte()}
    expected = model.predict(seen)[0]
    np.testing.assert_allclose(model.module()(seen).detach(), expected, atol=1e-5)
    seen["picture"] = picture.float().requires_grad_()
    actions = model.module()(seen)
    np.testing.assert_allclose(actions.detach(), expected, atol=1e-5)
    assert torch.autograd.grad(actions.sum(), seen["picture"])[0].any()


def test_it_keeps_to_masks_and_refuses_what_it_would_misread(train):
    module = train("toy_envs:Masked-v0", n_timesteps=8, n_steps=4).model.module()
    masks = torch.arange(1400) == torch.tensor([[7], [900]])
    assert module(torch.ones(2, 1), action_mask=masks).tolist() == [7, 900]
    with pytest.raises(InputError, match="action_mask="):
        module(torch.ones(2, 1))
    with pytest.raises(InputError, match=r"shaped \[batch, 1\]"):
        module(torch.ones(1), action_mask=masks[:1])


def test_a_team_has_a_module_for_each_group(train):
    model = train("mpe/simple_speaker_listener", "rmappo").model
    with pytest.raises(InputError, match=r"\['speaker', 'listener'\]"):
        model.module()
    module = model.module("speaker")
    assert module.agents == ["speaker_0"]
    actions, _ = module(SEEN[0, :, None])
    assert actions[:, 0].tolist() == model.predict({"speaker_0": SEEN[0]})[0]["speaker_0"].tolist()


@pytest.mark.parametrize("env", ["Pendulum-v1", lambda: Signal()])
def test_a_saved_model_is_the_runs_own_file(train, env):
    run = train(env, normalize=True)
    for model in (run.model, touchline.load(run.path)):
        path = model.save("new/folder/agent")
        assert path == Path("new/folder/agent")
        assert path.read_bytes() == (run.path / "model.safetensors").read_bytes()
    for name, message in (("new", "is a folder"), ("agent.zip", "SB3")):
        with pytest.raises(InputError, match=message):
            run.model.save(name)

"""ONNX files, played by onnxruntime beside the model."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from toy_envs import Signal

from touchline.envs.format.spaces import Leaves

MIXED = spaces.Dict(
    picture=spaces.Box(0, 255, (3, 40, 40), np.uint8),
    x=spaces.Box(0, 9, (2,)),
    k=spaces.Discrete(3, start=-1),
)
TYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8}
CASES = {
    "stacked": ("ppo", "Pendulum-v1", {"normalize": True, "frame_stack": 3}),
    "lstm": (
        "ppo_lstm",
        "Pendulum-v1",
        {"policy_kwargs": {"lstm_hidden_size": 6}, "use_sde": True},
    ),
    "dict": (
        "a2c",
        partial(Signal, MIXED, spaces.MultiDiscrete([3, 4], start=[1, -2])),
        {"frame_stack": 2},
    ),
    "quantiles": ("qrdqn", "Acrobot-v1", {"policy_kwargs": {"dueling": True, "n_quantiles": 4}}),
    "rainbow": ("rainbow", "Acrobot-v1", {"policy_kwargs": {"net_arch": [8]}}),
    "btr": (
        "btr",
        partial(Signal, spaces.Box(0, 255, (12, 12, 2), np.uint8), spaces.Discrete(5)),
        {
            "policy": "CnnPolicy",
            "policy_kwargs": {
                "net_arch": [8],
                "features_extractor_kwargs": {"channels": [3], "blocks": 1, "pooled_side": 2},
            },
        },
    ),
    "masks": ("dqn", "toy_envs:Masked-v0", {}),
    "sac": ("sac", "Pendulum-v1", {}),
    "crossq": ("crossq", "Pendulum-v1", {"policy_kwargs": {"net_arch": [8]}}),
    "ars": ("ars", "Pendulum-v1", {"training_time_limit": 8}),
}


def blank_state(session, skipped, *batch):
    return {
        each.name: np.zeros((*batch, *each.shape[len(batch) :]), TYPES[each.type])
        for each in session.get_inputs()[skipped:]
    }


@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [
        pytest.param(*case, id=name, marks=() if name == "stacked" else pytest.mark.slow)
        for name, case in CASES.items()
    ],
)
def test_the_file_takes_the_models_actions_at_any_batch_size(train, command, algo, env, settings):
    run = train(env, algo, **settings)
    command("export", run.path, "--output", "policy.onnx")
    assert str(Path(__file__).parents[2]).encode() not in Path("policy.onnx").read_bytes()
    session, leaves = (
        onnxruntime.InferenceSession("policy.onnx"),
        Leaves(run.model.observation_space),
    )
    leaves.space.seed(0)
    for batch in (1, 7):
        masks = (
            {"action_mask": np.random.default_rng(0).random((batch, 1400)) < 0.01}
            if algo == "dqn"
            else {}
        )
        state, kept = None, blank_state(session, len(leaves.spaces) + len(masks), batch)
        for _ in range(4):
            seen = {
                key: np.stack([space.sample() for _ in range(batch)])
                for key, space in leaves.spaces.items()
            }
            expected, state = run.model.predict(
                seen if algo == "a2c" else seen["observation"], state, **masks
            )
            actions, *following = session.run(None, seen | masks | kept)
            kept = dict(zip(kept, following, strict=True))
            assert actions.dtype == expected.dtype
            np.testing.assert_allclose(actions, expected, atol=1e-5)


@pytest.mark.slow
def test_a_team_gives_a_file_for_each_group(train, command):
    run = train("pettingzoo/mpe2.simple_tag_v4", "rmappo", agent_ids=True)
    command("export", run.path, "--output", "team.onnx")
    assert {path.name for path in Path().glob("*.onnx")} == {
        "team.adversary.onnx",
        "team.agent.onnx",
    }
    session = onnxruntime.InferenceSession("team.adversary.onnx")
    agents = json.loads(session.get_modelmeta().custom_metadata_map["agents"])
    state, kept = None, blank_state(session, 1, 5, 3)
    for seen in np.random.default_rng(0).normal(size=(4, 5, 3, 16)).astype(np.float32):
        expected, state = run.model.predict(
            {agent: seen[:, slot] for slot, agent in enumerate(agents)}, state
        )
        actions, kept["memory"] = session.run(None, {"observation": seen} | kept)
        assert actions.T.tolist() == [expected[agent].tolist() for agent in agents]

"""Dict and Tuple actions in the algorithms and their models."""

import re

import gymnasium as gym
import numpy as np
import pytest
import torch
import toy_hybrids
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from torch import distributions as oracle
from toy_hybrids import Crew, Workshop, flat_mask, nested_mask, right_action

import touchline
from touchline import InputError, parts
from touchline.algorithms import ALGORITHMS
from touchline.testing import check_algorithm

ENV = "toy_hybrids:Workshop-v0"
CUES = np.eye(3, dtype=np.float32)
QUIET = {"seed": 0, "verbose": 0, "eval_freq": 0, "compile": "off"}
BRIEF = QUIET | {"n_timesteps": 32, "n_envs": 2, "n_steps": 8}
TAKERS = [name for name, each in ALGORITHMS.items() if each.algorithm.Network.takes_nested_actions]
LEARNERS = [name for name in TAKERS if ALGORITHMS[name].traits.rollouts]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A masked model that has been through its file."""
    run = touchline.train(
        "ppo",
        ENV,
        env_kwargs={"masks": "nested"},
        log_folder=tmp_path_factory.mktemp("logs"),
        **QUIET,
        n_timesteps=3072,
        n_envs=8,
        n_steps=16,
        n_epochs=4,
        gamma=0.0,
        learning_rate="lin_0.01",
        policy_kwargs={"net_arch": [16], "log_std_init": -1},
    )
    return touchline.load(run.path, trust=["toy_hybrids"])


def test_log_probs_and_entropies_are_those_of_torch():
    torch.manual_seed(0)
    joint = parts.distribution_for(toy_hybrids.action_space(), log_std_init=-0.3)
    outputs = torch.randn(50, joint.width, requires_grad=True)
    masks = torch.tensor(np.array([flat_mask(row % 3) for row in range(50)])).bool()
    masked = joint.masked(outputs, masks)
    actions = torch.tensor(joint.sample(masked.detach().numpy(), np.random.default_rng(0)))

    move, aim, grip, reach, switches = outputs.split([3, 2, 2, 3, 2], 1)
    pairs = [
        (oracle.Categorical(logits=move.where(masks[:, :3], -torch.inf)), actions[:, 0]),
        (oracle.Independent(oracle.Normal(aim, np.exp(-0.3)), 1), actions[:, 1:3]),
        (oracle.Categorical(logits=grip), actions[:, 3]),
        (oracle.Categorical(logits=reach.where(masks[:, 5:], -torch.inf)), actions[:, 4]),
        (oracle.Independent(oracle.Bernoulli(logits=switches), 1), actions[:, 5:]),
    ]
    expected = sum(each.log_prob(taken) for each, taken in pairs)
    log_probs, entropy = joint.log_prob_and_entropy(masked, actions)
    torch.testing.assert_close(log_probs, expected)
    torch.testing.assert_close(entropy, sum(each.entropy() for each, _ in pairs))
    gradients = [torch.autograd.grad(each.sum(), outputs) for each in (log_probs, expected)]
    torch.testing.assert_close(*gradients)


def test_acting_in_torch_gives_the_same_actions():
    space = toy_hybrids.action_space()
    joint = parts.distribution_for(space)
    outputs = torch.randn(20, joint.width)
    expected = joint.sample(outputs.numpy(), np.random.default_rng(0))
    draws = torch.tensor(joint.draw(20, np.random.default_rng(0)))
    actions = joint.traced_sample(outputs, draws).detach()
    np.testing.assert_allclose(actions, expected, atol=1e-6)
    np.testing.assert_allclose(parts.in_space(actions, space), joint.to_env(expected), atol=1e-6)


def test_a_tuple_of_choices_is_a_multidiscrete():
    joint = parts.distribution_for(spaces.Tuple([spaces.Discrete(2), spaces.Discrete(4)]))
    plain = parts.distribution_for(spaces.MultiDiscrete([2, 4]))
    outputs = torch.randn(3, 6)
    masks = torch.tensor([[1, 0, 1, 1, 0, 1]] * 3).bool()
    barriers = [each.log_barrier(each.masked(outputs, masks)) for each in (joint, plain)]
    torch.testing.assert_close(*barriers)


def test_ppo_learns_every_part(trained):
    for cue in range(3):
        action, _ = trained.predict(CUES[cue], action_mask=nested_mask(cue))
        right = right_action(cue)
        assert action in trained.action_space
        assert action["move"] == right["move"]
        assert data_equivalence(action["arm"], right["arm"], exact=True)
        np.testing.assert_allclose(action["aim"], right["aim"], atol=0.15)
    assert touchline.evaluate(trained, episodes=2).mean_reward > 24.5  # of 25


def test_a_models_answers(trained):
    masks = [nested_mask(cue) for cue in (2, 0, 1)]  # these rule out each cue's right move
    actions, _ = trained.predict(CUES, action_mask=masks, deterministic=False)
    assert (actions["move"] != [-1, 0, 1]).all()
    chances = trained.action_probabilities(CUES, action_mask=masks)
    assert chances["aim"] is None
    assert not chances["move"].diagonal().any()

    actions["aim"] = np.full((3, 1, 2), 0.25, np.float32)
    means = trained.predict(CUES, action_mask=masks)[0]["aim"]
    deviations = trained.policies["agent"].network.distribution.parts[1].log_std.detach().exp()
    densities = oracle.Normal(torch.tensor(means), deviations).log_prob(torch.tensor(0.25))
    grips, switches = actions["arm"]
    rows = np.arange(3)
    expected = densities.sum((1, 2)).numpy() + np.log(
        chances["move"][rows, actions["move"] + 1].astype(float)
        * chances["arm"][0][rows, grips[:, 0]]
        * chances["arm"][0][rows, 2 + grips[:, 1] - 10]
        * np.where(switches, chances["arm"][1], 1 - chances["arm"][1]).prod(1)
    )
    log_probs = trained.log_prob(CUES, actions, action_mask=masks)
    np.testing.assert_allclose(log_probs, expected, rtol=1e-3)
    assert trained.log_prob(CUES[0], right_action(0), action_mask=masks[0]) == -np.inf
    with pytest.raises(InputError, match="In the action's 'move': The action 2 is outside"):
        trained.log_prob(CUES[0], right_action(0) | {"move": 2}, action_mask=masks[0])


def test_the_module_nests_its_actions(trained):
    masks = np.array([flat_mask(cue) for cue in (2, 0, 1)])
    expected, _ = trained.predict(CUES, action_mask=masks)
    observations = torch.tensor(CUES, requires_grad=True)
    by_part = {"move": masks[:, :3], "arm": ((masks[:, 3:5], masks[:, 5:]), None)}
    for mask in (masks, by_part):
        actions = trained.module()(observations, action_mask=mask)
        torch.testing.assert_close(actions["move"], torch.tensor(expected["move"]))
        torch.testing.assert_close(actions["aim"], torch.tensor(expected["aim"]))
        torch.testing.assert_close(actions["arm"], tuple(map(torch.tensor, expected["arm"])))
    assert torch.autograd.grad(actions["aim"].sum(), observations)[0].any()


@pytest.mark.slow
@pytest.mark.parametrize("masks", ["flat", "observation"])
def test_onnx_has_an_output_for_each_part(masks, command):
    onnxruntime = pytest.importorskip("onnxruntime")
    run = touchline.train("ppo", ENV, env_kwargs={"masks": masks}, frame_stack=2, **BRIEF)
    command("export", run.path, "--output", "policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    flags = np.array([flat_mask(cue) for cue in range(3)])
    if masks == "flat":
        inputs = {"observation": CUES, "action_mask": flags.astype(bool)}
        expected, _ = run.model.predict(CUES, action_mask=flags)
    else:
        inputs = {"cue": CUES, "action_mask.move": flags[:, :3]}
        expected, _ = run.model.predict({"cue": CUES, "action_mask": {"move": flags[:, :3]}})
    inputs |= {name: each.numpy() for name, each in run.model.module().initial_state(3).items()}
    names = ["action.move", "action.aim", "action.arm.0", "action.arm.1"]
    assert [each.name for each in session.get_outputs()][:4] == names
    move, aim, *arm = session.run(names, inputs)
    assert data_equivalence({"move": move, "aim": aim, "arm": tuple(arm)}, expected)


@pytest.mark.parametrize("algo", LEARNERS)
def test_each_on_policy_algorithm_keeps_to_the_masks(algo):
    env = Crew if ALGORITHMS[algo].traits.teams else Workshop
    epochs = {"n_epochs": 1} if "n_epochs" in ALGORITHMS[algo].settings.model_fields else {}
    run = touchline.train(algo, env, env_kwargs={"masks": "nested"}, **BRIEF, **epochs)
    assert run.summary["action_masks"]
    assert touchline.evaluate(run.model, episodes=1, deterministic=False).mean_length == 5


def test_a_team_predicts_by_agent():
    model = touchline.train("mappo", Crew, **BRIEF, n_epochs=1).model
    observations, _ = Crew().reset(seed=0)
    del observations["worker_0"]
    actions, _ = model.predict(observations)
    assert actions["worker_1"] in toy_hybrids.action_space()
    assert np.isfinite(model.log_prob(observations, actions)["worker_1"])
    assert model.module()(torch.zeros(4, 2, 3))["aim"].shape == (4, 2, 1, 2)


@pytest.mark.parametrize("masks", ["method", "nested", "flat", "observation"])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_vector_envs(masks, mode):
    def make(num_envs):
        envs = gym.vector.SyncVectorEnv([lambda: Workshop(masks)] * num_envs, autoreset_mode=mode)
        return gym.vector.VectorWrapper(envs)

    run = touchline.train("a2c", make, **BRIEF)
    assert run.summary["action_masks"]
    env = run.model.make_env()
    observation, info = env.reset(seed=0)
    action, _ = run.model.predict(observation, action_mask=info["action_mask"])
    assert np.isfinite(env.step(action)[1])


def test_workers_change_nothing():
    options = BRIEF | {"env_kwargs": {"masks": "method"}}
    runs = [touchline.train("a2c", ENV, vec_env=kind, **options) for kind in ("dummy", "subproc")]
    torch.testing.assert_close(
        *(run.model.policies["agent"].state_dict() for run in runs), rtol=0, atol=0
    )


@pytest.mark.slow
@pytest.mark.parametrize("masks", [None, "nested"])
def test_ppo_resumes_and_compiles(masks):
    options = {"n_steps": 16, "batch_size": 16, "n_epochs": 2, "log_barrier_coef": 0.01}
    verdict = check_algorithm(
        "ppo", ENV, env_kwargs={"masks": masks}, trust=["toy_hybrids"], **options
    )
    assert {check.name: check.outcome for check in verdict.checks}["compiled"] == "ok"


@pytest.mark.parametrize("algo", [name for name in ALGORITHMS if name not in TAKERS])
def test_the_others_refuse_and_name_one_that_does(algo):
    env = Crew if ALGORITHMS[algo].traits.teams else Workshop
    with pytest.raises(InputError, match=r"cannot take Dict actions.*Use ppo"):
        touchline.train(algo, env, **QUIET)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda parts: parts[::-1], "a Dict of ['move', 'aim', 'arm'] against a Dict of ['arm',"),
        (
            lambda parts: [("move", spaces.Discrete(3)), *parts[1:]],
            "actions['move']: Discrete(3, start=-1) against Discrete(3)",
        ),
        (
            lambda parts: [parts[0], ("aim", spaces.Box(0, 1, (1, 2))), parts[2]],
            "the bounds of actions['aim']: -1 to 2 against 0 to 1",
        ),
    ],
)
def test_an_env_with_other_parts_is_refused(trained, change, message):
    def make(masks):
        env = Workshop(masks)
        env.action_space = spaces.Dict(change(list(env.action_space.items())))
        return env

    with pytest.raises(InputError, match=re.escape(message)):
        touchline.evaluate(trained, make)

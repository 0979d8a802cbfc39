"""MAT's attention, its acting against its training, and what it refuses."""

from functools import partial
from itertools import islice, product

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.nn import functional
from toy_teams import Forbidden, Relay, Rivals, Toy, Unequal

import touchline
from touchline import InputError
from touchline.algorithms import MAT
from touchline.algorithms.mat.blocks import Attention
from touchline.algorithms.mat.settings import TransformerKwargs
from touchline.testing import check_algorithm

SMALL = {"policy_kwargs": {"width": 16}}
DEEP = {"policy_kwargs": {"width": 8, "n_blocks": 2, "n_heads": 2}}
QUIET = {"seed": 0, "verbose": 0, "num_threads": 1, "compile": "off"}
QUICK = SMALL | QUIET | {"n_envs": 16, "n_steps": 8, "n_epochs": 4, "learning_rate": "lin_1e-2"}
FINAL = {"eval_freq": 10**6, "eval_episodes": 40, "n_eval_envs": 8}
SPACES = {
    "discrete": spaces.Discrete(3, start=-1),
    "multidiscrete": spaces.MultiDiscrete([2, 3]),
    "box": spaces.Box(-0.5, 0.5, (2,)),
    "multibinary": spaces.MultiBinary(2),
    "dict": spaces.Dict(move=spaces.Discrete(3), aim=spaces.Box(-1, 1, (2,))),
}


class AnyActions(Relay):
    """Agents come and go, and have the given action space."""

    def action_space(self, agent):
        return self.space


class Swap(Toy):
    """Each sees its own bit, and is paid for naming the other's."""

    def see(self, agent):
        return np.array([2 * self.bits[agent] - 1], np.float32)

    def earn(self, agent, actions):
        other = "agent_1" if agent == "agent_0" else "agent_0"
        return float(actions[agent] == self.bits[other])


def scrambled(module):
    """With its first weights, which are small, attention would have next to no effect."""
    torch.manual_seed(0)
    with torch.no_grad():
        for layer in module.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.weight.normal_(std=1.5 / layer.in_features**0.5)
    return module


def scrambled_model(set_up, space=SPACES["discrete"]):
    loop = set_up("mat", partial(AnyActions, space=space), **DEEP)
    scrambled(loop.model.policies["agent"].network)
    return loop.model


def observations(*agents):
    return {f"agent_{agent}": np.array([agent, 1], np.float32) for agent in agents}


def test_attention_equals_torchs():
    attention = scrambled(Attention(TransformerKwargs(width=12, n_heads=3)))
    askers, sources = torch.randn(2, 5, 4, 12)
    causal = torch.ones(4, 4, dtype=torch.bool).tril()
    inputs = (attention.query(askers), attention.key(sources), attention.value(sources))
    by_head = [each.view(5, 4, 3, 4).transpose(1, 2) for each in inputs]
    gathered = functional.scaled_dot_product_attention(*by_head, is_causal=True)
    expected = attention.output(gathered.transpose(1, 2).reshape(5, 4, 12))
    torch.testing.assert_close(attention(askers, sources, causal), expected)


@pytest.mark.parametrize(
    ("env", "mode"),
    [
        *(
            pytest.param(partial(AnyActions, space=space), "off", id=name)
            for name, space in SPACES.items()
        ),
        pytest.param(Forbidden, "off", id="masks"),
        pytest.param(
            partial(AnyActions, space=SPACES["dict"]), "on", id="native", marks=pytest.mark.slow
        ),
    ],
)
def test_acting_in_turn_and_training_in_one_pass_give_equal_log_probs(set_up, env, mode):
    loop = set_up("mat", env, n_envs=3, n_steps=11, agent_ids=True, compile=mode, **DEEP)
    mat = loop.algorithm.learners["agent"]
    scrambled(mat.network)
    assert not any(progress.learned for progress in islice(loop, 10))
    samples, _ = mat.collector.take(1, standardise=False, value_scale=None)
    batch = samples.minibatch(torch.randperm(len(samples)))

    outputs, values = mat.outputs_and_values(batch)
    log_probs, _ = mat.network.distribution.log_prob_and_entropy(outputs, batch.actions)
    assert not batch.present.all()
    torch.testing.assert_close(batch.view.alive, batch.present.bool())
    torch.testing.assert_close(log_probs, batch.log_probs, atol=1e-4, rtol=0)
    torch.testing.assert_close(values, batch.values, atol=1e-5, rtol=0)


def test_log_prob_is_the_chance_of_the_joint_action_that_predict_draws(set_up):
    model = scrambled_model(set_up)
    seen = observations(0, 2)
    draws = 4000
    many = {agent: np.tile(observation, (draws, 1)) for agent, observation in seen.items()}
    drawn, _ = model.predict(many, deterministic=False)
    chances = []
    for first, second in product((-1, 0, 1), repeat=2):
        log_probs = model.log_prob(seen, {"agent_0": first, "agent_2": second})
        chances.append(np.exp(sum(log_probs.values())))
        share = np.mean((drawn["agent_0"] == first) & (drawn["agent_2"] == second))
        assert share == pytest.approx(chances[-1], abs=0.03)
    assert sum(chances) == pytest.approx(1, abs=1e-5)


def test_an_agent_depends_on_earlier_actions_and_on_no_later_one(set_up):
    model = scrambled_model(set_up)
    seen = observations(0, 1, 2)
    before, after = (
        model.log_prob(seen, {"agent_0": 0, "agent_1": action, "agent_2": 1}) for action in (-1, 1)
    )
    assert before["agent_0"] == after["agent_0"]
    assert abs(before["agent_2"] - after["agent_2"]) > 1e-4


def test_an_absent_agent_has_no_effect_on_the_others(set_up):
    model = scrambled_model(set_up, SPACES["box"])
    without, _ = model.predict(observations(0, 2))
    everyone = observations(0, 1, 2)
    beside_it, _ = model.predict(everyone, alive={"agent_1": False})
    with_it, _ = model.predict(everyone)
    batch = torch.tensor(np.array([list(everyone.values())]))
    from_module = model.module()(batch, alive=torch.tensor([[True, False, True]])).detach()
    for slot in (0, 2):
        agent = f"agent_{slot}"
        np.testing.assert_allclose(beside_it[agent], without[agent], atol=1e-6)
        np.testing.assert_allclose(from_module[0, slot], without[agent], atol=1e-6)
    assert model.value(everyone)["agent_0"] != model.value(observations(0, 2))["agent_0"]
    np.testing.assert_allclose(model.module()(batch).detach()[0, 2], with_it["agent_2"], atol=1e-6)


def test_a_time_limit_is_bootstrapped_from_the_agents_that_were_there(set_up):
    loop = set_up("mat", partial(Relay, truncates=True), **SMALL)
    mat, feed = loop.algorithm.learners["agent"], loop.feeds["agent"]
    for _ in range(5):
        mat.act()
        loop.pool.step()
        outcome = feed.advance()
    assert outcome.last_view.alive.tolist() == [True, False, True]


@pytest.mark.slow
def test_an_agent_learns_to_act_on_what_only_another_sees():
    run = touchline.train("mat", Swap, **QUICK, **FINAL, n_timesteps=6000)
    assert run.summary["last_evaluation"]["mean_reward"] == 1


@pytest.mark.slow
def test_it_learns_box_actions():
    env = partial(Unequal, actions=(spaces.Box(-1, 1, (2,)),) * 2)
    run = touchline.train("mat", env, **QUICK, **FINAL, n_timesteps=3000)
    assert run.summary["last_evaluation"]["mean_reward"] > -0.05


def test_the_opening_lines_do_not_call_its_critic_local(train, capsys):
    train(Relay, "mat", n_timesteps=4, n_steps=2, verbose=1, **SMALL)
    assert "actions and values depend on all agents" in capsys.readouterr().out


def test_opposed_roles_get_a_network_each(set_up):
    loop = set_up("mat", Rivals, share_reward="role", share_policy=True, **SMALL)
    assert list(loop.model.policies) == ["red", "blue"]


def test_unlike_agents_are_refused_with_the_wrappers_that_make_them_alike(set_up):
    with pytest.raises(InputError, match=r"supersuit\.pad_observations_v0"):
        set_up("mat", "mpe/simple_speaker_listener", **SMALL)
    padding = ["supersuit.pad_observations_v0", "supersuit.pad_action_space_v0"]
    loop = set_up("mat", "mpe/simple_speaker_listener", env_wrapper=padding, n_steps=4, **SMALL)
    assert len(loop.model.policies) == 1
    assert any(progress.learned for progress in islice(loop, 4))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"share_policy": False}, "one network for the team"),
        ({"share_reward": "role"}, "who have another reward"),
        ({"critic_input": "state"}, "reads no state"),
        ({"learn_while_collecting": True}, "only between rollouts"),
        ({"policy_kwargs": {"n_heads": 3}}, "must divide the width, 64"),
        ({"policy_kwargs": {"width": 2}}, "LayerNorm needs 4"),
    ],
)
def test_what_would_not_be_mat_is_refused(set_up, settings, message):
    with pytest.raises(InputError, match=message):
        set_up("mat", Rivals, **settings)


def test_probabilities_that_depend_on_others_actions_are_refused(set_up):
    with pytest.raises(InputError, match="Use log_prob"):
        scrambled_model(set_up).action_probabilities(observations(0, 1))


@pytest.mark.slow
def test_the_exported_file_acts_as_the_model_does(set_up, command):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = set_up("mat", "mpe/simple_spread", **DEEP).model
    scrambled(model.policies["agent"].network)
    command("export", model.save("mat.safetensors"), "--output", "mat.onnx")
    generator = np.random.default_rng(0)
    seen = generator.normal(size=(20, 3, 18)).astype(np.float32)
    alive = generator.random((20, 3)) < 0.7
    session = onnxruntime.InferenceSession("mat.onnx")
    (exported,) = session.run(None, {"observation": seen, "alive": alive})
    by_agent = [dict(zip(model.agents, each.swapaxes(0, 1), strict=True)) for each in (seen, alive)]
    actions, _ = model.predict(by_agent[0], alive=by_agent[1])
    np.testing.assert_array_equal(exported[alive], np.stack(list(actions.values()), 1)[alive])


@pytest.mark.slow
def test_a_subclass_repeats_loads_resumes_and_compiles():
    class Mine(MAT):
        pure = True

    options = {"n_envs": 2, "n_steps": 8, "batch_size": 8, "n_epochs": 2, "normalize": True}
    verdict = check_algorithm(Mine, "mpe/simple_reference", rounds=4, **options, **SMALL)
    assert {check.name for check in verdict.checks if check.outcome == "skipped"} <= {"graphs"}

"""IQL, VDN, QMIX and recurrent DQN, on tasks whose answers are known."""

from functools import partial

import numpy as np
import pytest
import torch
from broken_runs import broken, resume
from gymnasium import spaces
from run_contents import contents_of
from toy_callbacks import Mishap
from toy_games import Cue, TwoStep
from toy_teams import Forbidden, Recall, Relay, Rivals, Toy, Unequal

import touchline
from touchline import InputError
from touchline.algorithms.qmix.mixer import Mixer
from touchline.parts import Input, make_state_encoder

PLAIN = {"policy_kwargs": {"gru_hidden_size": None, "net_arch": [32]}}
TINY = {"policy_kwargs": {"gru_hidden_size": 8, "net_arch": [8], "last_action": True}}
QUICK = {
    "n_envs": 8,
    "learning_starts": 0,
    "train_freq": 1,
    "learning_rate": "lin_1e-2",
    "target_update_interval": 10,
    "sequence_length": 4,
    "td_lambda": 0,
    "normalize": False,
    "compile": "off",
}
UNIFORM = {"exploration_initial_eps": 1, "exploration_final_eps": 1}
SLOW = pytest.mark.slow


def q_values(model, observation):
    return model.q_values(dict.fromkeys(model.agents, np.float32(observation)))


def two_step_model(train, algo, seed):
    sizes = {"n_timesteps": 3200, "sequence_length": 2, "batch_size": 256, "gamma": 0.99}
    return train(TwoStep, algo, seed=seed, **QUICK | PLAIN | UNIFORM | sizes).model


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=SLOW), pytest.param(2, marks=SLOW)])
def test_vdn_settles_for_7_in_the_two_step_game_and_its_values_are_the_additive_fit(train, seed):
    model = two_step_model(train, "vdn", seed)
    assert touchline.evaluate(model, TwoStep, episodes=1).mean_reward == 7
    first, safe, risky = (np.add.outer(*q_values(model, state).values()) for state in np.eye(3))
    np.testing.assert_allclose(risky, [[-1.5, 2.5], [2.5, 6.5]], atol=0.25)
    np.testing.assert_allclose(safe, 7, atol=0.05)
    np.testing.assert_allclose(first, 0.99 * np.array([[7, 7], [6.5, 6.5]]), atol=0.25)


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=SLOW), pytest.param(2, marks=SLOW)])
def test_qmix_gets_8_in_the_two_step_game(train, seed):
    model = two_step_model(train, "qmix", seed)
    assert touchline.evaluate(model, TwoStep, episodes=1).mean_reward == 8


def test_the_mixers_value_rises_with_each_agents():
    torch.manual_seed(0)
    mixer = Mixer(make_state_encoder({"state": Input((5,), False, False)}, True), 4, 8, [16])
    values = (10 * torch.randn(200, 4)).requires_grad_()
    mixer(values, {"state": torch.randn(200, 5)}).sum().backward()
    assert values.grad.min() >= 0
    assert values.grad.mean() > 0.1


def slow_loss(algorithm, batch):
    """The loss of one group, from its definition, a number at a time."""
    settings = algorithm.settings
    part = batch.part("agent")
    online = algorithm.networks["agent"].unrolled(part.view, part.actions)
    target = algorithm.targets[0].copy.unrolled(part.view, part.actions)
    name = type(algorithm).__name__

    def team(values, at, mixer):
        if name == "IQL":
            return values
        values = values * part.present[at]
        if name == "VDN":
            return values.sum()[None]
        return mixer(values[None], {"observation": part.columns["state/observation"][at][None]})

    errors = []
    for sequence, frames in enumerate(part.actions):
        later = None
        for frame in reversed(range(len(frames) - 1)):
            now, then = (sequence, frame), (sequence, frame + 1)
            judged = (online if settings.double_q else target)[then]
            best = judged.masked_fill(~part.action_masks[then], -torch.inf).argmax(1)
            mixer = algorithm.mixer_target and algorithm.mixer_target.copy
            value = team(target[then][range(2), best], then, mixer)
            own = slice(len(value))
            if later is not None:
                blend = (1 - settings.td_lambda) * value + settings.td_lambda * later
                value = blend.where(part.counted[then][own] > 0, value)
            later = part.rewards[now][own] + part.discounts[now][own] * value
            taken = team(online[now][range(2), part.actions[now]], now, algorithm.mixer)
            errors += (taken - later)[part.counted[now][own] > 0].tolist()
    return np.mean(np.square(errors))


class Choosy(Forbidden):
    """Three actions are legal, and the pay depends on the choice."""

    def _mask(self, agent, steps):
        return ((np.arange(7) + steps + self.bits[agent]) % 7 < 3).astype(np.int8)

    def see(self, agent):
        return np.float32([self.steps - self.bits[agent]])

    def earn(self, agent, actions):
        return super().earn(agent, actions) * actions[agent]


@pytest.mark.parametrize("network", [PLAIN, TINY], ids=["plain", "gru"])
@pytest.mark.parametrize(("double_q", "td_lambda"), [(True, 0.6), (False, 0)])
@pytest.mark.parametrize("algo", ["iql", "vdn", "qmix"])
def test_the_loss_is_that_of_the_definition(set_up, algo, double_q, td_lambda, network):
    """With masks, an agent that joins late, time limits, and a target that has fallen behind."""
    given = {"double_q": double_q, "td_lambda": td_lambda, "target_update_interval": 100}
    sizes = {"n_envs": 2, "n_timesteps": 32, "train_freq": 4, "gradient_steps": 1, "batch_size": 4}
    loop = set_up(algo, partial(Choosy, truncates=True), **QUICK | network | given | sizes)
    list(loop)
    batch = loop.replays[0].sample(12)
    loss, _ = loop.algorithm.loss(batch, {})
    assert loss.item() == pytest.approx(slow_loss(loop.algorithm, batch), rel=1e-4)


@pytest.mark.parametrize(("truncates", "worth"), [(True, 2), (False, 1)])
def test_only_a_time_limit_is_bootstrapped(train, truncates, worth):
    env = partial(Toy, truncates=truncates)
    model = train(env, "vdn", n_timesteps=1000, gamma=0.5, **QUICK | PLAIN | UNIFORM).model
    np.testing.assert_allclose(np.add.outer(*q_values(model, [1]).values()), worth, atol=0.05)


@pytest.mark.parametrize("algo", ["qmix", pytest.param("iql", marks=SLOW)])
def test_unlike_agents_each_find_their_answer(train, algo):
    model = train(Unequal, algo, n_timesteps=1200, **QUICK | PLAIN | UNIFORM).model
    assert len(model.policies) == 2
    assert touchline.evaluate(model, Unequal, episodes=10).mean_reward == 0


@SLOW
def test_recurrent_dqn_remembers_a_cue_from_before_its_sequence(train):
    """The last step's sequence starts after the cue, which only its burn-in reaches."""
    sizes = {"n_timesteps": 2400, "sequence_length": 3, "burn_in": 3}
    model = train(Cue, "drqn", **QUICK | TINY | UNIFORM | sizes).model
    assert touchline.evaluate(model, Cue, episodes=20).mean_reward == 1


@SLOW
def test_agents_with_a_gru_remember(train):
    model = train(Recall, "vdn", n_timesteps=2400, **QUICK | TINY | UNIFORM).model
    assert touchline.evaluate(model, Recall, episodes=20).mean_reward == 1


@pytest.mark.parametrize(
    ("algo", "env", "compile"),
    [
        ("qmix", "mpe/simple_speaker_listener", "off"),
        pytest.param("qmix", "pettingzoo/toy_teams", "on", marks=SLOW),
        pytest.param("drqn", "CartPole-v1", "on", marks=SLOW),
    ],
)
def test_a_resumed_run_is_exact(train, algo, env, compile):
    given = {"buffer_size": 80, "burn_in": 1, "normalize": True, "frame_stack": 2, "td_lambda": 0.5}
    given |= {"share_reward": "all"} if algo == "qmix" else {}
    options = TINY | given | {"sequence_length": 3, "target_update_interval": 5, "compile": compile}
    unbroken = train(env, algo, n_timesteps=256, save_freq=106, callbacks=[Mishap()], **options)
    assert unbroken.summary["mode"] == ("compiled" if compile == "on" else "eager")
    resumed = resume(broken(train, env, algo, **options), trust=["toy_teams"])
    assert resumed.summary["resumes"] == [{"steps": 106, "exact": True, "reasons": []}]
    assert contents_of(resumed.path) == contents_of(unbroken.path)


def test_a_new_run_takes_over_the_mixer_and_the_replay(train, caplog):
    given = TINY | {"sequence_length": 3, "n_envs": 2, "buffer_size": 200}
    earlier = train(Relay, "qmix", save_replay_buffer=True, **given)

    def started(**changes):
        manager = touchline.ExperimentManager(
            "qmix", Relay, hyperparams=given | changes, trained_agent=earlier.path, verbose=0
        )
        manager.setup_experiment()
        return manager.training().loop.algorithm

    algorithm = started()
    kept = earlier.model.policies["agent"].carried
    for mixer in (algorithm.mixer, algorithm.mixer_target.copy):
        assert all(each.equal(kept[f"mixer.{key}"]) for key, each in mixer.named_parameters())
    assert (algorithm.replay.store.time, algorithm.replay.steps) == (64, 0)
    # The episode that was under way is cut off, and bootstrapped from what was seen last.
    part = algorithm.replay.sequences(np.array([63]), np.array([0])).part("agent")
    assert part.columns["observations/observation"][0, :3, 0, 1].tolist() == [3, 4, 0]
    assert part.discounts[0, :2, 0].tolist() == pytest.approx([algorithm.settings.gamma, 0])

    started(mixing_embed_dim=5)
    assert "mixer do not fit, and start afresh" in caplog.text


def test_the_exported_module_remembers_as_the_model_does(train):
    model = train(Recall, "qmix", sequence_length=4, **TINY).model
    module = model.module()
    state = module_state = None
    for seen in np.random.default_rng(0).normal(size=(6, 5, 2, 1)).astype(np.float32) * 9:
        actions, state = model.predict(
            dict(zip(model.agents, seen.swapaxes(0, 1), strict=True)), state
        )
        exported, module_state = module(torch.tensor(seen), module_state)
        assert exported.T.tolist() == [each.tolist() for each in actions.values()]
    torch.testing.assert_close(module_state["memory"].flatten(0, 1), state["agent"]["memory/actor"])


@pytest.mark.parametrize(
    ("algo", "env", "given", "message"),
    [
        ("vdn", "CartPole-v1", {}, "this env has one agent. Use drqn"),
        ("drqn", Toy, {}, "trains one agent"),
        ("qmix", Rivals, {"share_reward": "role"}, "blue_0 does not share that of red_0"),
        ("qmix", Toy, {"share_reward": False}, "use --algo iql"),
        ("qmix", Toy, {"critic_input": "own"}, "use --algo vdn"),
        ("vdn", Toy, {"critic_input": "state"}, "Use --algo qmix"),
        ("drqn", "CartPole-v1", PLAIN, "Use --algo dqn"),
        ("iql", partial(Unequal, actions=[spaces.Box(0, 1)] * 2), {}, "needs Discrete actions"),
    ],
)
def test_what_it_cannot_train_is_refused(train, algo, env, given, message):
    with pytest.raises(InputError, match=message):
        train(env, algo, **given)

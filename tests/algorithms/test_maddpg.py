"""MADDPG, against its definition and on tasks whose answers are known."""

from functools import partial

import numpy as np
import pytest
import torch
from broken_runs import broken, resume
from gymnasium import spaces
from run_contents import contents_of
from toy_callbacks import Mishap
from toy_teams import Forbidden, Relay, Toy, Unequal

import touchline
from touchline import InputError

QUICK = {
    "n_envs": 8,
    "train_freq": 1,
    "gradient_steps": 1,
    "learning_starts": 64,
    "batch_size": 64,
    "learning_rate": "lin_1e-2",
    "tau": 0.2,
    "normalize": False,
    "policy_kwargs": {"net_arch": [32]},
    "compile": "off",
}
SHORT = QUICK | {"n_timesteps": 96}
MIXED = (spaces.Box(np.float32([-3, 0]), np.float32([1, 2])), spaces.MultiDiscrete([2, 3]))


class Steered(Relay):
    """Agents come and go, and have Box actions. Agent 1 is cut off, and does not terminate."""

    truncates = True

    def action_space(self, agent):
        return spaces.Box(-1, 1, (2,))

    def step(self, actions):
        seen, rewards, terminations, truncations, infos = super().step(actions)
        if self.steps == 2:
            terminations["agent_1"], truncations["agent_1"] = False, True
        return seen, rewards, terminations, truncations, infos


def trained_a_little(set_up, **settings):
    loop = set_up("maddpg", Steered, **SHORT | settings)
    list(loop)
    return loop.algorithm, loop.replays[0].sample(40)


def value_for(agent, critic, frame, actions):
    """One agent's value [step] of the joint actions [step, agent, size]."""
    values = critic(frame.view, actions.flatten(1)[:, None])
    return values[:, min(agent, values.shape[1] - 1)]


@pytest.mark.parametrize("target_actors", [True, False])
@pytest.mark.parametrize("share_reward", [False, True])
def test_the_critics_loss_is_that_of_the_definition(set_up, share_reward, target_actors):
    algorithm, batch = trained_a_little(
        set_up, share_reward=share_reward, target_actors=target_actors
    )
    step, following = (batch.part("agent").frames(at, at + 1) for at in (0, 1))
    actor = algorithm.actor_targets[0].copy if target_actors else algorithm.networks["agent"]
    next_actions = actor(following.view).tanh().view(-1, 3, 2)
    taken = step.actions[:, 0] * step.present[:, 0, :, None]
    errors = []
    for agent in range(1 if share_reward else 3):
        acting = following.present[:, 0, :, None].clone()
        if not share_reward:
            acting[:, agent] = 1
        value = value_for(agent, algorithm.critic_targets[0].copy, following, next_actions * acting)
        target = step.rewards[:, 0, agent] + step.discounts[:, 0, agent] * value
        error = value_for(agent, algorithm.critics[0], step, taken) - target
        errors += error[step.counted[:, 0, agent] > 0].tolist()
    loss, _ = algorithm.critic_loss(batch, {})
    assert loss.item() == pytest.approx(np.mean(np.square(errors)), rel=1e-4)


@pytest.mark.parametrize("other_actions", ["replayed", "current"])
@pytest.mark.parametrize("share_reward", [False, True])
def test_each_agent_climbs_by_its_own_action_alone(set_up, share_reward, other_actions):
    algorithm, batch = trained_a_little(
        set_up, share_reward=share_reward, other_actions=other_actions, output_penalty=0
    )
    step = batch.part("agent").frames(0, 1)
    present = step.present[:, 0]
    actor = algorithm.networks["agent"]
    fresh = actor(step.view).tanh().view(-1, 3, 2)
    total = 0
    for agent in range(3):
        actions = (fresh.detach() if other_actions == "current" else step.actions[:, 0]).clone()
        actions[:, agent] = fresh[:, agent]
        values = value_for(agent, algorithm.critics[0], step, actions * present[..., None])
        total = total - (values * present[:, agent]).sum() / present.sum()
    loss, _ = algorithm.actor_loss(batch, {})
    weights = list(actor.parameters())
    torch.testing.assert_close(*(torch.autograd.grad(each, weights) for each in (loss, total)))


def test_a_drawn_choice_is_legal_and_one_hot_with_the_gradient_of_its_softmax(set_up):
    actor = set_up("maddpg", partial(Unequal, actions=MIXED)).algorithm.networks["agent_1"]
    logits = torch.tensor([[0.0, 1, 9, 0, 1]], requires_grad=True)
    gumbel = torch.tensor([[2.0, 0, 0, 0, 0]])
    drawn = actor.vectors(logits, torch.tensor([[1, 1, 0, 1, 1]]).bool(), gumbel)
    assert drawn.tolist() == [[1, 0, 0, 0, 1]]
    (drawn[0, 0] + drawn[0, 4]).backward()
    slope = np.e / (1 + np.e) ** 2
    np.testing.assert_allclose(logits.grad, [[slope, -slope, 0, -slope, slope]], rtol=1e-5)


@pytest.mark.parametrize("share_reward", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_box_and_a_multidiscrete_agent_each_find_their_answer(train, share_reward):
    env = partial(Unequal, actions=MIXED)
    given = {"share_reward": share_reward, "noise_std": 0.5, "learning_starts": 400}
    # Actors that outrun their critics saturate on its first guesses.
    given |= {"learning_rate": {0.4: 0, 0.5: 1e-2}, "critic_learning_rate": 1e-2}
    model = train(env, "maddpg", n_timesteps=1600, **QUICK | given).model
    assert touchline.evaluate(model, env, episodes=10).mean_reward > -0.05
    observation = np.float32([[1]])
    actions, _ = model.predict(dict.fromkeys(model.agents, observation))
    for group, agent in zip(model.policies, model.agents, strict=True):
        exported = model.module(group)(torch.tensor(observation[None]))
        np.testing.assert_allclose(exported[0].detach(), actions[agent], atol=1e-5)


def test_it_never_takes_an_illegal_action(train):
    run = train(Forbidden, "maddpg", **SHORT | {"n_timesteps": 160, "eval_freq": 160})
    assert run.summary["last_evaluation"]["mean_reward"] == 5


@pytest.mark.parametrize(
    ("continuous", "compile"), [(True, "off"), pytest.param(False, "on", marks=pytest.mark.slow)]
)
def test_a_resumed_run_is_exact(train, continuous, compile):
    env = "mpe/simple_speaker_listener"
    given = {"env_kwargs": {"continuous_actions": continuous}, "compile": compile}
    options = given | {"buffer_size": 80, "normalize": True, "policy_kwargs": {"net_arch": [8]}}
    unbroken = train(env, "maddpg", n_timesteps=256, save_freq=106, callbacks=[Mishap()], **options)
    assert unbroken.summary["mode"] == ("compiled" if compile == "on" else "eager")
    resumed = resume(broken(train, env, "maddpg", **options))
    assert resumed.summary["resumes"] == [{"steps": 106, "exact": True, "reasons": []}]
    assert contents_of(resumed.path) == contents_of(unbroken.path)


@pytest.mark.parametrize(
    ("env", "given", "message"),
    [
        ("Pendulum-v1", {}, "this env has one agent. Use ddpg"),
        (Toy, {"critic_input": "own"}, "critics read the `state`"),
        (partial(Unequal, actions=[spaces.Box(0, np.inf)] * 2), {}, "needs a bounded Box"),
    ],
)
def test_what_it_cannot_train_is_refused(train, env, given, message):
    with pytest.raises(InputError, match=message):
        train(env, "maddpg", **given)

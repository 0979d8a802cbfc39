"""HAPPO's factor, its one critic, and what it refuses."""

import math
from functools import partial
from itertools import islice

import numpy as np
import pytest
import torch
from gymnasium import spaces
from toy_teams import Forbidden, Hidden, Relay, Rivals, Twins, Unequal

import touchline
from touchline import InputError, parts
from touchline.algorithms import HAPPO
from touchline.algorithms.happo.happo import next_factor
from touchline.testing import check_algorithm

SMALL = {"policy_kwargs": {"net_arch": [16]}}
QUICK = SMALL | {"n_envs": 8, "n_steps": 16, "n_epochs": 4, "learning_rate": "lin_1e-2"}
CHANCES = {"agent_0": [0.8, 0.2], "agent_1": [0.25, 0.75], "agent_2": [0.9, 0.1]}


def set_chances(network, chances):
    with torch.no_grad():
        network.actor.output.weight.zero_()
        network.actor.output.bias.copy_(torch.tensor(chances).log())


def one_round(loop):
    next(progress for progress in loop if progress.learned)


def test_the_factor_is_the_unclipped_product_of_ratios():
    before = torch.tensor([0.5, 0.1, 0.4]).log()
    after = torch.tensor([0.6, 0.3, 0.1]).log()
    factor = next_factor(torch.tensor([1.0, 2.0, 3.0]), after, before, torch.tensor([1.0, 1, 0]))
    np.testing.assert_allclose(factor, [1.2, 6, 3], rtol=1e-6)


@pytest.mark.parametrize("network", [{}, {"gru_hidden_size": 4}], ids=["plain", "gru"])
def test_each_agent_gets_the_ratios_of_those_that_learned_before_it(set_up, network):
    """Each starts at even chances, and "learns" those of CHANCES. Agents 1 and 2 come and go."""
    loop = set_up("happo", Relay, n_envs=2, n_steps=10, batch_size=6, policy_kwargs=network)
    happo = loop.algorithm
    seen = {}

    def update_actor(agent, samples, coefficients):
        seen[agent] = samples
        set_chances(happo.networks[agent], CHANCES[agent])
        return {}

    for each in happo.networks.values():
        set_chances(each, [0.5, 0.5])
    happo.update_actor = update_actor
    happo.order = lambda: ["agent_1", "agent_0", "agent_2"]
    one_round(loop)

    def ratios(agent, of_each_action):
        taken = np.array(of_each_action)[seen[agent].actions[..., 0]]
        return np.where(seen[agent].present, taken, 1)

    assert seen["agent_1"].present.sum() == 8
    of_agent_1 = ratios("agent_1", [0.5, 1.5])
    np.testing.assert_allclose(seen["agent_1"].factor, 1)
    np.testing.assert_allclose(seen["agent_0"].factor, of_agent_1, rtol=1e-5)
    both = of_agent_1 * ratios("agent_0", [1.6, 0.4])
    np.testing.assert_allclose(seen["agent_2"].factor, both, rtol=1e-5)


def test_an_actors_loss_equals_worked_numbers(set_up):
    happo = set_up("happo", Twins).algorithm
    set_chances(happo.networks["agent_1"], [0.75, 0.25])
    batch = parts.RolloutBatch(
        {
            **parts.View({"observation": torch.ones(4, 1)}).columns(),
            "actions": torch.tensor([[0], [0], [1], [1]]),
            "log_probs": torch.full((4,), 0.5).log(),  # so the ratios are 1.5, 1.5, 0.5 and 0.5
            "advantages": torch.tensor([1.0, -1.0, -2.0, 100.0]),
            "factor": torch.tensor([2.0, 0.5, 3.0, 1.0]),
            "present": torch.tensor([1.0, 1.0, 1.0, 0.0]),
        }
    )
    coefficients = {"clip_range": torch.tensor(0.2), "ent_coef": torch.tensor(0.1)}
    loss, _ = happo.actor_loss("agent_1", batch, coefficients)
    objective = (2 * 1.2 * 1 + 0.5 * 1.5 * -1 + 3 * 0.8 * -2) / 3
    entropy = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25))
    assert loss.item() == pytest.approx(-objective - 0.1 * entropy)


def test_the_order_is_drawn_for_each_rollout_unless_it_is_fixed(set_up):
    drawn = set_up("happo", Relay, **SMALL).algorithm
    assert len({tuple(drawn.order()) for _ in range(60)}) == 6
    fixed = set_up("happo", Relay, fixed_order=True, **SMALL).algorithm
    assert {tuple(fixed.order()) for _ in range(9)} == {Relay.possible_agents}


def test_an_agent_that_never_acted_makes_no_update(set_up):
    loop = set_up("happo", Relay, n_steps=2, n_epochs=3, **SMALL)
    one_round(loop)
    counts = {agent: updater.count for agent, updater in loop.algorithm.actor_updaters.items()}
    assert counts == {"agent_0": 3, "agent_1": 3, "agent_2": 0}
    assert loop.algorithm.critic_updater.count == 3


def test_target_kl_ends_each_agents_epochs(set_up):
    loop = set_up("happo", Twins, n_envs=8, n_steps=4, target_kl=1e-9, **SMALL)
    one_round(loop)
    assert [updater.count for updater in loop.algorithm.updaters] == [1, 1, 5]


def test_every_agent_of_a_stored_model_has_the_one_critic(train):
    model = touchline.load(train(Hidden, "happo", **QUICK, n_timesteps=1500).path, env=Hidden)
    seen = dict.fromkeys(model.agents, np.ones(1, np.float32))
    for bit in (0, 1):
        values = model.value(seen, global_state=np.array([bit], np.float32))
        assert values["agent_0"] == values["agent_1"] == pytest.approx(bit, abs=0.05)


def test_agents_that_see_the_same_learn_to_differ(train):
    model = train(Twins, "happo", **QUICK, n_timesteps=512).model
    actions, _ = model.predict(dict.fromkeys(model.agents, np.ones(1, np.float32)))
    assert actions == {"agent_0": 0, "agent_1": 1}


def test_unlike_agents_learn_choices_and_numbers_together(train):
    env = partial(Unequal, actions=(spaces.Discrete(5, start=-2), spaces.Box(-1, 1, (2,))))
    run = train(env, "happo", **QUICK, n_timesteps=2048, eval_freq=10**6, eval_episodes=20)
    assert run.summary["last_evaluation"]["mean_reward"] > -0.05


def test_no_illegal_action_is_taken(set_up):
    """The env asserts that itself."""
    loop = set_up("happo", Forbidden, n_envs=2, n_steps=6, **SMALL)
    assert sum(progress.learned for progress in islice(loop, 12)) == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"share_policy": True}, "each agent has its own actor"),
        ({"share_reward": False}, "a team with one reward"),
        ({"critic_input": "own"}, "one central critic"),
        ({"learn_while_collecting": True}, "learn in turn"),
        ({"share_reward": "role"}, "several teams"),
    ],
)
def test_what_would_not_be_happo_is_refused(set_up, settings, message):
    with pytest.raises(InputError, match=message):
        set_up("happo", Rivals, **settings)


def test_opposed_sides_each_learn_under_a_critic_of_their_own(train):
    sides = {"red": {}, "blue": {}}
    model = train(Rivals, "happo", **QUICK, n_timesteps=512, per_team=sides).model
    seen = dict.fromkeys(model.agents, np.ones(1, np.float32))
    assert model.predict(seen)[0] == {"red_0": 1, "red_1": 1, "blue_0": 0, "blue_1": 0}
    values = model.value(seen)
    assert values["blue_0"] == values["blue_1"] < 0 < values["red_0"] == values["red_1"]


def test_a_hook_may_not_pay_agents_differently(train):
    class Favours:
        def on_rollout(self, batch):
            batch.rewards += float(batch.group == "agent_1")

    with pytest.raises(InputError, match="different rewards"):
        train(Twins, "happo", callbacks=[Favours()], **SMALL)


@pytest.mark.slow
@pytest.mark.parametrize("network", [{}, {"gru_hidden_size": 8}], ids=["plain", "gru"])
def test_it_repeats_loads_resumes_and_compiles(network):
    verdict = check_algorithm(
        HAPPO,
        "mpe/simple_speaker_listener",
        rounds=4,
        n_envs=2,
        n_steps=8,
        batch_size=8,
        n_epochs=2,
        normalize=True,
        policy_kwargs={"net_arch": [8], **network},
        drivers=not network,
    )
    skipped = {check.name for check in verdict.checks if check.outcome == "skipped"}
    assert skipped <= ({"graphs", "compiled"} if network else {"graphs"})

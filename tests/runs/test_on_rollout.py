from pathlib import Path

import pytest
import torch
from run_contents import contents_of
from toy_callbacks import Crash, Mishap
from toy_envs import Doubled
from toy_infos import Shop
from toy_teams import Rivals, Twins

import touchline
from touchline import InputError, RunError
from touchline.callbacks import Callback

COUNTER = "toy_envs:Counter-v0"  # it shows [episode, step, seed], and pays 1, 2 and 3


class Doubling:
    def on_rollout(self, batch):
        batch.rewards *= 2


class Keeping(Callback):
    def __init__(self):
        self.batches = []

    def on_rollout(self, batch):
        self.batches.append(batch)


class Fading(Callback):
    """Pays a bonus for what each step led to, which shrinks with each rollout."""

    count = 0

    def on_rollout(self, batch):
        self.count += 1
        bonus = batch.next_observations.sum(-1) / self.count
        batch.rewards = batch.rewards + bonus[:, : batch.rewards.shape[1]]

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


class Doing:
    def __init__(self, work):
        self.work = work

    def on_rollout(self, batch):
        return self.work(batch)


@pytest.mark.parametrize("algo", ["ppo", "a2c", "pqn"])
def test_the_batch_holds_the_envs_own_steps(train, algo):
    keeping = Keeping()
    train(COUNTER, algo, n_steps=4, n_timesteps=16, normalize=False, callbacks=[keeping])
    first, second = keeping.batches
    assert first.group == "agent"
    assert first.rewards.tolist() == [[1, 1], [2, 2], [3, 3], [1, 1]]
    assert second.rewards[:, 0].tolist() == [2, 3, 1, 2]
    assert first.terminated[:, 0].tolist() == [False, False, True, False]
    assert not first.truncated.any()
    assert first.observations[:, 1].tolist() == [[0, 0, 1], [0, 1, 1], [0, 2, 1], [1, 0, 1]]
    assert first.next_observations[:, 1].tolist() == [[0, 1, 1], [0, 2, 1], [0, 3, 1], [1, 1, 1]]


@pytest.mark.parametrize("algo", ["ppo", "a2c", "pqn"])
def test_doubling_rewards_teaches_what_an_env_with_doubled_rewards_does(train, same_weights, algo):
    def run(**options):
        return train(COUNTER, algo, normalize=False, env_kwargs={"truncates": True}, **options)

    changed = run(callbacks=[Doubling()])
    assert same_weights(changed.model, run(env_wrapper=Doubled).model)
    plain = run()
    assert not same_weights(changed.model, plain.model)
    assert same_weights(run(callbacks=[Keeping()]).model, plain.model)
    assert contents_of(changed.path)["rollout/ep_rew_mean"][-1] == (128, 6)  # scores stay raw


class RichTwins(Twins):
    def earn(self, agent, actions):
        return 2 * super().earn(agent, actions)


def test_a_team_learns_from_the_changed_rewards(train, same_weights):
    changed = train(Twins, "mappo", callbacks=[Doubling()]).model
    assert same_weights(changed, train(RichTwins, "mappo").model)
    assert not same_weights(changed, train(Twins, "mappo").model)


def test_each_group_of_a_team_is_named(train):
    keeping = Keeping()
    run = train(Rivals, "mappo", share_policy=False, share_reward=False, callbacks=[keeping])
    assert [batch.group for batch in keeping.batches] == [*run.model.policies] * 2
    rewards = {batch.group: batch.rewards for batch in keeping.batches}
    assert torch.equal(rewards["red_0"], rewards["red_1"])
    assert torch.equal(rewards["red_0"], -rewards["blue_0"])
    assert rewards["red_0"].any()


@pytest.mark.parametrize(
    ("env", "algo"), [(Shop, "ppo"), (Shop, "a2c"), (Shop, "pqn"), (Twins, "mappo")]
)
def test_a_run_resumed_in_the_middle_of_a_rollout_is_exact(train, env, algo):
    whole = train(env, algo, callbacks=[Fading(), Mishap()], log_folder="whole")
    with pytest.raises(Crash):
        train(env, algo, callbacks=[Fading(), Mishap(100)], save_freq=70)
    (path,) = Path("logs", algo).iterdir()
    resumed = touchline.resume(path, env=env, callbacks=[Fading(), Mishap()], verbose=0)
    assert resumed.summary["resumes"] == [{"steps": 70, "exact": True, "reasons": []}]
    assert contents_of(path) == contents_of(whole.path)


def test_it_works_while_ppo_learns_in_a_thread(train, same_weights):
    options = {"learn_while_collecting": True, "n_timesteps": 256}
    changed = train(COUNTER, callbacks=[Doubling()], **options)
    assert same_weights(changed.model, train(COUNTER, env_wrapper=Doubled, **options).model)


def test_an_algorithm_without_rollouts_refuses_it_before_a_folder_is_made(train):
    with pytest.raises(InputError, match="Doubling has on_rollout, and dqn collects no rollouts"):
        train(algo="dqn", callbacks=[Doubling()])
    assert not Path("logs").exists()
    assert train(algo="dqn", n_timesteps=8, callbacks=[Callback()]).summary["status"] == "finished"


def spoil(batch):
    batch.rewards[0, 0] = torch.nan


@pytest.mark.parametrize(
    ("work", "error", "message"),
    [
        (lambda batch: batch.rewards + 1, InputError, "Doing.on_rollout must return nothing"),
        (lambda batch: setattr(batch, "reward", batch.rewards), AttributeError, "'rewards'"),
        (lambda batch: setattr(batch, "rewards", batch.rewards[0]), InputError, "must stay shaped"),
        (spoil, RunError, "Doing.on_rollout has left a reward that is not finite"),
    ],
)
def test_a_slip_in_on_rollout_is_named(train, work, error, message):
    with pytest.raises(error, match=message):
        train(callbacks=[Doing(work)])

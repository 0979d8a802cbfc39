"""The setting `opponents`: sides that do not learn, and do not count in the score."""

import json

import numpy as np
import pytest
import toy_contests
from broken_runs import broken, resume
from run_contents import contents_of
from toy_callbacks import Mishap
from toy_contests import Quiz

import touchline
from touchline import InputError
from touchline.envs.rendering import video
from touchline.models.playback import film
from touchline.parts.experience import Policy

QUICK = {"n_timesteps": 16, "n_envs": 2, "eval_freq": 0, "verbose": 0, "preset": "none", "seed": 0}
ON_POLICY = {"n_steps": 8, "n_epochs": 1, "policy_kwargs": {"net_arch": [8]}}
WITH_REPLAY = {"learning_starts": 8, "batch_size": 4, "train_freq": 2, "buffer_size": 200}
FOUR = {"agents": ["red_0", "red_1", "blue_0", "blue_1"]}
REMEMBERING = {"normalize": True, "frame_stack": 2}


def train(opponents, algo="mappo", **settings):
    usual = QUICK | (WITH_REPLAY if algo in ("iql", "qmix") else ON_POLICY)
    return touchline.train(algo, Quiz, opponents=opponents, **usual | settings)


class Watch(touchline.callbacks.Callback):
    def __init__(self):
        self.batches = []

    def on_rollout(self, batch):
        self.batches.append(batch)


def test_the_learner_learns_to_beat_a_function_and_is_scored_alone():
    settings = {"n_timesteps": 768, "n_envs": 8, "n_epochs": 4, "learning_rate": 0.02, "gamma": 0}
    run = train({"player_0": toy_contests.wrong}, eval_freq=768, log_info="index", **settings)
    assert run.model.agents == ["player_1"]
    last = run.summary["last_evaluation"]
    assert last["mean_reward"] == last["mean_length"]  # with the opponent's, it would be 0
    assert last["win_rate"] == 1
    assert run.summary["log_info"] == {"index": {"rollout": 1, "eval": 1}}


def test_a_draw_counts_as_not_won():
    run = train({"player_1": toy_contests.wrong}, n_timesteps=64)
    header, *episodes = contents_of(run.path)["0.monitor.csv"]
    results = {(float(episode[0]) > 0, episode[header.index("is_success")]) for episode in episodes}
    assert results == {(True, "True"), (False, "False")}


@pytest.mark.parametrize("share_policy", [True, False, "all"])
def test_a_rollout_holds_only_the_learners_rows_and_rewards(share_policy):
    watch = Watch()
    settings = {"share_policy": share_policy, "share_reward": "all", "callbacks": [watch]}
    train({"red": "toy_contests:right_at_once"}, env_kwargs=FOUR, **settings)
    indices = [batch.observations[..., 3].flatten() for batch in watch.batches]
    assert set(np.concatenate(indices)) == {2, 3}
    rewards = np.concatenate([batch.rewards.flatten() for batch in watch.batches])
    assert rewards.max() <= 0 > rewards.min()  # a mean over both sides would always be 0


def test_a_critic_of_observations_reads_those_of_its_own_side():
    watch = Watch()
    settings = {"critic_input": "observations", "normalize": False, "callbacks": [watch]}
    run = train({"red": "random"}, env_kwargs=FOUR, **settings)
    view = watch.batches[0].view
    (state,) = view.state.values()
    assert state.tolist() == view.observations["observation"].reshape(8, 2, 10).tolist()
    assert touchline.load(run.path).joined_agents == ("blue_0", "blue_1")


@pytest.mark.parametrize("algo", ["ppo", "happo", "mat", "iql", "qmix"])
def test_any_team_algorithm_trains_against_random_legal_moves(algo):
    own = {"policy_kwargs": {}} if algo == "mat" else {}
    run = train({"blue": "random"}, algo, env_kwargs=FOUR | {"masked": True}, eval_freq=16, **own)
    assert run.model.agents == ["red_0", "red_1"]  # and the env has asserted that all was legal


def test_random_draws_each_action_evenly():
    manager = touchline.ExperimentManager(
        "ippo", Quiz, opponents={"player_1": "random"}, **QUICK | {"n_envs": 300}
    )
    manager.setup_experiment()
    loop = manager._training.loop
    loop.contest.act()
    counts = np.bincount(loop.pool.arrays["player_1"].actions.ravel())
    manager.close()
    assert counts == pytest.approx([100, 100, 100], abs=25)


def test_builtin_is_the_envs_own_bot():
    run = train({"player_1": "builtin"}, env_kwargs={"has_bot": True})
    rewards = [episode.reward for episode in touchline.evaluate(run).episodes]
    assert max(rewards) <= 0 > min(rewards)


def test_a_run_plays_as_its_model_predicts_with_its_own_normalisation_and_memory(monkeypatch):
    stored = train(
        {"player_1": "random"}, "rmappo", n_timesteps=64, learning_rate=0.05, **REMEMBERING
    )
    envs = []
    batch_sizes = set()
    choose = Policy.choose

    def likeliest(policy, view, generator):
        batch_sizes.add(len(view.observations["observation"]))
        return choose(policy, view, None)

    def make_env():
        envs.append(Quiz())
        return envs[-1]

    with monkeypatch.context() as patch:
        patch.setattr(Policy, "choose", likeliest)
        settings = QUICK | ON_POLICY | {"n_timesteps": 120, "n_envs": 3}
        touchline.train("ippo", make_env, opponents={"player_1": stored}, **settings)
    assert batch_sizes == {3}
    played = []
    for seen, actions in envs[-1].moves:  # it was trained as player_0, and stands in for player_1
        if seen["player_1"][4] == 0:
            state = None
        predicted, state = stored.model.predict({"player_0": seen["player_1"]}, state)
        assert predicted["player_0"] == actions["player_1"]
        played.append(actions["player_1"])
    assert len(set(played)) > 1


@pytest.mark.parametrize("kind", ["random", "toy_contests:half_right", "run"])
def test_a_resume_is_exact(kind):
    player = train({"player_0": "random"}, "rmappo", **REMEMBERING) if kind == "run" else kind
    settings = {"seed": 0, "n_timesteps": 64, "eval_freq": 20, "eval_episodes": 2}
    whole = train({"player_1": player}, callbacks=[Mishap()], **settings)
    path = broken(train, {"player_1": player}, at=30, save_freq=22, **settings)
    resumed = resume(path, trust="toy_contests")
    assert resumed.summary["exact"]
    assert contents_of(resumed.path) == contents_of(whole.path)


def test_a_changed_opponent_is_named_by_a_resume_and_by_an_evaluation(caplog):
    rival = train({"player_0": "random"}, seed=0).model.save("rival.safetensors")
    path = broken(train, {"player_1": "rival.safetensors"}, at=30, save_freq=22, n_timesteps=32)
    before = touchline.load(path, checkpoint=22, trust="toy_contests")
    train({"player_0": "random"}, seed=1).model.save(rival)
    touchline.evaluate(before, episodes=1)
    assert "rival.safetensors has changed since this model trained" in caplog.text
    summary = resume(path, trust="toy_contests").summary
    assert not summary["exact"]
    assert "rival.safetensors have changed" in str(summary["resumes"])


def test_eval_and_films_play_the_stored_opponent_and_leave_it_out(command, monkeypatch):
    run = train({"player_1": toy_contests.right})
    result = json.loads(command("eval", run.path, "--json", "--trust", "toy_contests"))
    assert result["mean_reward"] < 0
    assert result["win_rate"] == 0
    captions = []
    monkeypatch.setattr(video, "draw_text", lambda image, text, *rest: captions.append(text))
    filmed = film(run.model, run.model.recipe(), run.path / "game.gif", 1, None, 0, None)
    assert captions[-1] == f"reward {filmed.mean_reward:g}" != "reward 0"


def test_a_stored_function_needs_trust(command):
    arguments = ["--env", "pettingzoo/classic/rps-v2", "-n", 8, "--eval-freq", 0, "-params"]
    opponents = "opponents:{player_1: 'toy_contests:rock'}"
    command("train", "--algo", "ippo", *arguments, "n_envs:1", "n_steps:8", opponents)
    run = "logs/ippo/pettingzoo-classic-rps-v2_1"
    assert "--trust toy_contests" in command("eval", run, status=2)
    assert "--trust toy_contests" in command("resume", run, "-n", 16, status=2)


@pytest.mark.parametrize(
    ("opponents", "message"),
    [
        ({"playr_1": "random"}, "no side 'playr_1'. Its sides are player_0, player_1"),
        ({"player_0": "random", "player_1": "random"}, "nobody is left to learn"),
        ({"player_1": "randon"}, "A player is random, builtin"),
        ({"player_1": "builtin"}, "no `builtin_action`"),
        ({"player_1": "toy_contests:absent"}, "has no 'absent'"),
        ({"player_1": "toy_contests:PAIR"}, "must be a function"),
        ({"player_1": lambda observation: 0}, "cannot name a lambda"),
        ({"player_1": toy_contests.out_of_range}, r"an action in Discrete\(3\), and gave 7"),
        ({"player_1": 3}, "expected a player"),
        (["random"], "expected sides with their players"),
    ],
)
def test_bad_opponents_are_refused(opponents, message):
    with pytest.raises(InputError, match=message):
        train(opponents)


def test_a_run_that_does_not_fit_and_an_env_of_one_agent_are_refused():
    stored = train({"player_1": "random"})
    with pytest.raises(InputError, match=r"does not fit the side player_1.*\(5,\) against \(6,\)"):
        train({"player_1": stored}, env_kwargs={"unlike": True})
    with pytest.raises(InputError, match="agents: player_0 against red_0, red_1"):
        train({"red": stored}, env_kwargs=FOUR)
    with pytest.raises(InputError, match="this one has one agent"):
        touchline.train("ppo", "CartPole-v1", opponents={"agent": "random"})

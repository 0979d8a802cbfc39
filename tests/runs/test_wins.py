"""Win rates and sides' scores: in curves, in `eval`, in the report, and as what is best."""

import csv
import json
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from toy_teams import Toy

import touchline
from touchline import InputError

TINY = {
    "n_timesteps": 8,
    "n_envs": 1,
    "n_steps": 2,
    "n_epochs": 1,
    "policy_kwargs": {"net_arch": [4]},
    "eval_freq": 2,
    "eval_episodes": 2,
    "vec_env": "dummy",
}
STORED = Path(__file__).parents[1] / "released/stored/runs"


class Scripted(Toy):
    """Episodes of one step, which pay and are won as `script` says, in turn and round again.

    An entry is each role's pay, and the role that the env names as the winner, if it does.
    """

    possible_agents = ("player_0", "player_1")
    script = (({"player": 0.3}, "nobody"),)
    played = 0

    def step(self, actions):
        self.pay, self.winner = self.script[self.played % len(self.script)]
        self.played += 1
        return super().step(actions)

    def earn(self, agent, actions):
        return float(self.pay[agent[:-2]])

    def info(self, agent):
        is_told = self.steps and self.winner is not None
        return {"is_success": agent[:-2] == self.winner} if is_told else {}


def match(*script):
    return partial(Scripted, possible_agents=("red_0", "red_1", "blue_0"), script=script)


def one_team(*results):
    script = [({"player": pay}, "player" if won else "nobody") for pay, won in results]
    return partial(Scripted, script=script)


def losing():
    return Scripted()


def shaped(pay=0.3, won=False):
    return one_team((pay, won))()


def rivals():
    """Red wins two in four, blue one, and one is drawn."""
    pays = [(3, 1), (2, 0), (0, 5), (1, 1)]
    return match(*(({"red": red, "blue": blue}, None) for red, blue in pays))()


class Curves:
    def __init__(self):
        self.last = {}

    def on_step(self, progress):
        self.last |= progress.metrics


def table_of(report):
    """The first table's rows, each as its cells' text."""
    table = re.search(r"<table>(.*?)</table>", report.path.read_text(), re.DOTALL)[1]
    rows = [re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row, re.S) for row in table.split("</tr>")]
    return [[re.sub(r"<.*?>", "", cell).strip() for cell in row] for row in rows if row]


@pytest.mark.parametrize("share_policy", [True, False])
def test_each_sides_score_and_wins_are_curves_and_files(train, share_policy):
    curves = Curves()
    options = TINY | {"eval_freq": 8, "eval_episodes": 4, "share_policy": share_policy}
    run = train(rivals, "mappo", callbacks=[curves], **options)
    for source, reward in (("rollout", "ep_rew_mean"), ("eval", "mean_reward")):
        assert [curves.last[f"{source}/win_rate/{side}"] for side in ("red", "blue")] == [0.5, 0.25]
        assert [curves.last[f"{source}/{reward}/{side}"] for side in ("red", "blue")] == [1.5, 1.75]
    last = run.summary["last_evaluation"]
    assert last["win_rate_by_side"] == {"red": 0.5, "blue": 0.25}
    assert last["mean_reward_by_side"] == {"red": 1.5, "blue": 1.75}

    rows = csv.DictReader((run.path / "0.monitor.csv").read_text().splitlines()[1:])
    assert [row["is_success/red"] for row in rows][:4] == ["True", "True", "False", ""]
    with np.load(run.path / "evaluations.npz") as evaluations:
        assert evaluations["results/blue"].tolist() == [[1, 0, 5, 1]]


def test_the_envs_own_verdict_counts_before_the_scores(train):
    env = match(({"red": 9, "blue": 0}, "blue"), ({"red": 9, "blue": 0}, "nobody"))
    result = touchline.evaluate(train(env, "mappo", **TINY).model, env, episodes=2)
    assert result.win_rate_by_side == {"red": 0, "blue": 0.5}
    assert str(result).endswith("; red 9.00, win rate 0%; blue 0.00, win rate 50%")


def test_declared_sides_win_together(train):
    teams = {"left": ["red_0"], "right": ["red_1", "blue"]}
    run = train(
        rivals, "mappo", teams=teams, best_by="win_rate/right", **TINY | {"eval_episodes": 4}
    )
    assert run.summary["score"] == {"of": "win_rate/right", "value": 0.25}


def test_roles_that_share_a_reward_have_no_win_rate(train):
    run = train("mpe/simple_speaker_listener", "mappo", **TINY | {"eval_freq": 8})
    assert not [key for key in run.summary["last_evaluation"] if "win" in key]


def test_a_team_without_wins_cannot_be_misread(train, command, capsys):
    run = train(losing, "mappo", **TINY, verbose=1)
    printed = capsys.readouterr().out
    assert "Evaluation at 8 steps: wins 0%, mean reward 0.30" in printed
    assert "score 0.3 | wins 0%" in printed
    trust = ("--trust", __name__)
    assert ": win rate 0%, mean reward 0.30" in command("eval", run.path, *trust)
    assert json.loads(command("eval", run.path, "--json", *trust))["win_rate"] == 0


def test_the_report_ranks_by_wins_and_shows_them_first(train):
    runs = [
        train(shaped, "mappo", env_kwargs={"pay": pay, "won": won}, name=name, **TINY)
        for name, pay, won in (("loses", 0.3, False), ("wins", 0.1, True))
    ]
    report = touchline.report(runs)
    heading, *rows = table_of(report)
    assert heading[2:7] == ["Win rate (IQM)", "95% interval", "", "Mean ± SD", "Mean reward (IQM)"]
    assert [(row[0], row[2], row[6]) for row in rows] == [
        ("mappo · wins", "100%", "0.1"),
        ("mappo · loses", "0%", "0.3"),
    ]
    assert "Evaluation win rate" in report.path.read_text()
    columns = ("iqm", "iqm_of", "eval/win_rate", "rollout/win_rate")
    assert [report.rows[1][column] for column in columns] == [0.3, "mean_reward", 0, 0]


def test_the_report_has_each_sides_columns_and_curves(train):
    report = touchline.report(train(rivals, "mappo", **TINY | {"eval_episodes": 4}))
    (row,) = report.rows
    for source in ("eval", "rollout"):
        assert (row[f"{source}/win_rate/red"], row[f"{source}/mean_reward/blue"]) == (0.5, 1.75)
    page = report.path.read_text()
    assert "The sides are opposed" in page
    assert "Training win rate of red" in page
    assert "Evaluation reward of blue" in page
    assert dict(zip(*table_of(report), strict=True))["eval/win_rate/blue"] == "25%"


def test_runs_of_the_first_release_have_their_wins_and_roles_in_the_report(train):
    football = train(losing, "mappo", **TINY).path
    summary = json.loads((football / "summary.json").read_text())
    del summary["sides"], summary["score"], summary["last_evaluation"]["win_rate"]
    (football / "summary.json").write_text(json.dumps(summary | {"env": "football/academy_corner"}))
    (football / "run.json").unlink()
    shutil.copytree(STORED / "team", "logs/team")
    stored = json.loads(Path("logs/team/summary.json").read_text())

    runs = {run["env"]: run for run in touchline.report("logs").runs}
    assert runs["football/academy_corner"]["eval/win_rate"] == 0
    speaker = stored["last_evaluation"]["mean_reward_by_role"]["speaker"]
    assert runs[stored["env"]]["eval/mean_reward/speaker"] == speaker


# Each of the four evaluations plays two of these episodes.
EVALUATED = one_team(*zip([0, 0, 9, 9, 1, 1, 1, 1], [1, 1, 0, 0, 1, 1, 1, 0], strict=True))
CONTESTED = match(
    *[
        ({"red": red, "blue": blue}, None)
        for red, blue in ((1, 0), (8, 9), (0, 2), (7, 7))
        for _ in "12"
    ]
)


@pytest.mark.parametrize(
    ("env", "best_by", "steps"),
    [
        (EVALUATED, "mean_reward", 4),
        (EVALUATED, "win_rate", 6),  # it ties with the first, and has the higher reward
        (CONTESTED, "win_rate/red", 2),
        (CONTESTED, "win_rate/blue", 4),
        (CONTESTED, "mean_reward/red", 4),
    ],
)
def test_the_best_model_goes_by_the_score_that_is_named(train, env, best_by, steps):
    run = train(env, "mappo", best_by=best_by, **TINY)
    assert touchline.load(run.path / "best_model.safetensors", env=env).steps == steps


@pytest.mark.parametrize(
    ("env", "best_by", "message"),
    [
        (losing, "wins", "expected mean_reward, win_rate"),
        (losing, "eval/win_rate", "Did you mean 'win_rate'"),
        (losing, "win_rate/red", "only one side"),
        (rivals, "win_rate", "win_rate/red or win_rate/blue"),
        (rivals, "mean_reward/blu", "Did you mean 'blue'"),
    ],
)
def test_a_score_that_cannot_be_had_is_refused_before_the_run(train, env, best_by, message):
    with pytest.raises(InputError, match=message):
        train(env, "mappo", best_by=best_by, **TINY)
    assert not Path("logs").exists()


def test_an_env_that_never_names_a_winner_stops_the_run_at_its_first_evaluation(train):
    with pytest.raises(InputError, match="has no win_rate, but only mean_reward"):
        train(Toy, "mappo", best_by="win_rate", **TINY)


def test_best_by_without_evaluations_is_warned_of(train, caplog):
    train(losing, "mappo", best_by="win_rate", **TINY | {"eval_freq": 0})
    assert "best_by: it has no effect" in caplog.text


@pytest.mark.slow
def test_a_study_raises_the_win_rate_and_a_sweep_shows_it():
    options = TINY | {"best_by": "win_rate", "verbose": 0}
    space = {"env_kwargs": [{"pay": 0.1, "won": True}]}
    tuned = touchline.tune("mappo", shaped, n_trials=2, search_space=space, **options)
    assert [trial.score for trial in tuned.trials] == [0, 1]
    assert (tuned.trial, tuned.best_by) == (1, "win_rate")
    assert "scored by win_rate" in (tuned.path / "report.html").read_text()

    swept = touchline.sweep("mappo", shaped, seeds=[0], **TINY, verbose=0)
    assert re.search(r"score +wins .*\n.* 0\.30 +0% ", repr(swept))

"""Schedules that rise or pass through points, by every way in."""

from pathlib import Path

import pytest

import touchline
from touchline import ExperimentManager, InputError
from touchline.settings.entries import sole_entry
from touchline.settings.resolve import resolve
from touchline.settings.revisions import varied

POINTS = {0: 0, 0.05: 3e-4, 1: 0}
TEXT = "{0: 0, 0.05: 3e-4, 1: 0}"
# By hand: up the first twentieth of the run, and down the other nineteen.
RATES = {0: 0, 0.025: 1.5e-4, 0.05: 3e-4, 0.525: 1.5e-4, 1: 0}


def settings_of(**arguments):
    return ExperimentManager("ppo", "CartPole-v1", **arguments).read_hyperparameters()[0]


def from_file(schedule, **overrides):
    Path("ppo.yml").write_text(f"default:\n  n_timesteps: 100\n  learning_rate: {schedule}\n")
    return settings_of(conf_file="ppo.yml", **overrides)


def rates(settings, shares=RATES):
    return {share: settings.algorithm.scheduled(share)["learning_rate"] for share in shares}


@pytest.mark.parametrize(
    "written",
    [
        TEXT,
        f"'{TEXT}'",
        "{0:0, 0.05:3e-4, 1:0}",
        "{'1': 0, .05: '3e-4', 0.0: 0}",
        "\n    0: 0\n    5e-2: 0.0003\n    1.0: 0",
    ],
)
def test_points_in_a_file_and_back_from_the_config_file(written):
    settings = from_file(written)
    assert rates(settings) == pytest.approx(RATES)
    Path("config.yml").write_text(settings.to_yaml("CartPole-v1"))
    assert resolve("ppo", sole_entry(Path("config.yml")), {}).algorithm == settings.algorithm


@pytest.mark.parametrize("given", [POINTS, TEXT])
def test_points_in_python(given):
    assert rates(settings_of(learning_rate=given)) == pytest.approx(RATES)


@pytest.mark.parametrize("text", [TEXT, TEXT.replace(" ", ""), f"'{TEXT}'"])
def test_points_in_a_flag(command, text):
    Path("dry.yml").write_text(command("train", "--dry-run", "-params", f"learning_rate:{text}"))
    assert rates(settings_of(conf_file="dry.yml")) == pytest.approx(RATES)


def test_points_that_the_shell_has_split_are_answered_with_quotes(command):
    split = ["learning_rate:0:0", "learning_rate:0.05:3e-4", "learning_rate:1:0"]
    assert "in quotes" in command("train", "-params", *split, status=2)


def test_a_schedule_rises():
    expected = {0: 1e-5, 0.5: 5.05e-4, 1: 1e-3}
    assert rates(from_file("lin_1e-5_1e-3"), expected) == pytest.approx(expected)
    with pytest.raises(InputError, match=r"learning_rate='lin_1e-05_0\.001'"):
        settings_of(learning_rate=lambda left: 1e-3 - 9.9e-4 * left)


def test_other_points_replace_a_schedule_whole_and_without_a_remark():
    settings = from_file("{0: 1, 0.5: 1, 1: 1}", learning_rate=POINTS)
    assert rates(settings) == pytest.approx(RATES)
    assert settings.remarks == ()
    changed = varied("ppo", settings, {"gamma": 0.5, "clip_range": {0: 0.1, 1: 0.3}}, "--grid")
    assert rates(changed) == pytest.approx(RATES)
    assert changed.algorithm.scheduled(0.5)["clip_range"] == pytest.approx(0.2)


def test_points_in_a_grid(command):
    grid = ["--grid", "learning_rate", TEXT, "{0: 1e-3, 1: 0}", "lin_1e-5_1e-3"]
    assert "3 waiting" in command("sweep", "--env", "CartPole-v1", "--seeds", 0, *grid, "--dry-run")


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("{0: 0, 5000: 3e-4}", "from 0 to 1, not by steps"),
        ("{0: 1, 0.0: 2, 1: 0}", "the same share"),
        ("{0:1, 0:2, 1:0}", "the same share"),
        ("{0: 1e-3}", "2 to 1000 points"),
        ("{0: 0, 0,05: 3e-4, 1: 0}", "line 3"),
        ("{0: 0, 50%: 1}", "a share of the run and a number"),
        ("'{0: 0, 1: 1/3}'", "never run"),
    ],
)
def test_bad_points_are_refused(written, message):
    with pytest.raises(InputError, match=message):
        from_file(written)


def test_a_run_with_points_resumes_exactly(train, same_weights):
    class Interrupt:
        def on_step(self, progress):
            if progress.steps == 80:
                raise RuntimeError("stop")

    schedules = {"learning_rate": {0: 0, 0.4: 1e-2, 1: 1e-3}, "clip_range": "lin_0.1_0.3"}
    whole = train(n_timesteps=192, **schedules)
    with pytest.raises(RuntimeError):
        train(n_timesteps=192, save_freq=64, log_folder="cut", callbacks=[Interrupt()], **schedules)
    going_on = Interrupt()
    going_on.on_step = lambda progress: True
    resumed = touchline.resume("cut/ppo/CartPole-v1_1", callbacks=[going_on], verbose=0)
    assert same_weights(whole.model, resumed.model)

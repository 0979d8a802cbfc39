"""Each kind of env for teams resumes, evaluates, films and sweeps."""

import sys
from importlib.util import find_spec
from pathlib import Path

import av
import pytest
from broken_runs import SMALL, broken, resume
from toy_callbacks import Mishap

import touchline

TRUST = "toy_listed_teams"
slow = pytest.mark.slow
KINDS = [
    ("toy_listed_teams:Relay-v0", {}, None),
    ("onpolicy/toy_listed_teams.Signals", {"time_limit": 5}, None),
    ("lbforaging:Foraging-5x5-2p-1f-v3", {"max_episode_steps": 9}, "lbforaging"),
    pytest.param("rware:rware-tiny-2ag-v2", {"max_steps": 9}, "rware", marks=slow),
    pytest.param(
        "mamujoco/Reacher-2x1", {"max_episode_steps": 9}, "gymnasium_robotics", marks=slow
    ),
    pytest.param("vmas/balance", {"max_steps": 9}, "vmas", marks=slow),
]
TINY = SMALL | {
    "n_timesteps": 48,
    "n_steps": 8,
    "n_epochs": 1,
    "vec_env": "dummy",
    "preset": "none",
}


@pytest.mark.parametrize(("env", "kwargs", "package"), KINDS)
def test_it_resumes_exactly_evaluates_and_films(env, kwargs, package, train, same_weights, command):
    if package and not find_spec(package):
        pytest.skip(f"{package} is not installed")
    settings = TINY | {"env_kwargs": kwargs}
    whole = train(env, "mappo", callbacks=[Mishap()], **settings)
    resumed = resume(broken(train, env, "mappo", at=30, save_freq=26, **settings), trust=TRUST)
    assert resumed.summary["exact"]
    assert same_weights(resumed.model, whole.model)

    (episode,) = touchline.evaluate(whole.path, episodes=1, trust=TRUST).episodes
    if package not in ("gymnasium_robotics", "vmas"):  # these two need OpenGL
        command("video", whole.path, "--output", "film.mp4", "--trust", TRUST)
        with av.open("film.mp4") as video:
            assert len(list(video.decode())) == episode.length + 1


@slow
@pytest.mark.skipif(
    sys.platform != "linux" or not find_spec("lbforaging"), reason="needs lbforaging"
)
def test_a_sweep_and_its_report_take_them_with_sides():
    sides = {"teams": {"a": ["agent_0"], "b": ["agent_1"]}, "per_team": {"b": {"algo": "ippo"}}}
    study = touchline.sweep(
        "mappo",
        "Foraging-5x5-2p-1f-v3",
        seeds=[0],
        grid={"per_team.b.n_epochs": [1, 2]},
        **TINY | sides | {"n_envs": 1, "eval_freq": 0, "verbose": 0},
    )
    assert [run.status for run in study.runs] == ["finished"] * 2
    touchline.report("logs", output="report.html")
    assert "per_team.b.n_epochs" in Path("report.html").read_text()

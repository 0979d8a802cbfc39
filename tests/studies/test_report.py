import csv
import json
import shutil
from html.parser import HTMLParser
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import bootstrap, trim_mean

from touchline.studies.options import ReportOptions
from touchline.studies.report.comparison import across_envs, compare
from touchline.studies.report.curves import Curve
from touchline.studies.report.records import Record
from touchline.studies.report.statistics import estimate, interquartile_mean


def rows_of(name):
    with Path("report_files", name).open(newline="") as file:
        return list(csv.DictReader(file))


class Page(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        self.feed(Path("report.html").read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.text += data


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30))
def test_the_interquartile_mean_is_scipys(scores):
    assert interquartile_mean(np.array(scores)) == pytest.approx(trim_mean(scores, 0.25), abs=1e-6)


def test_the_interval_is_scipys_stratified_one():
    strata = [np.random.default_rng(0).normal(mean, 1, size) for mean, size in ((0, 12), (9, 8))]
    oracle = bootstrap(
        strata,
        lambda *each, axis: trim_mean(np.concatenate(each, axis), 0.25, axis),
        method="percentile",
        rng=0,
    )
    assert estimate(strata)[1:] == pytest.approx(oracle.confidence_interval, abs=0.06)


def test_runs_are_grouped_scored_and_drawn(train, command):
    for seed, (algo, length) in product(range(2), {"ppo": 2, "a2c": 4}.items()):
        train("toy_envs:Pays-v0", algo, seed=seed, eval_freq=64)
        run = train(
            "toy_envs:Counter-v0", algo, seed=seed, eval_freq=64, env_kwargs={"length": length}
        )
    command("video", run.path, "--output", run.path / "video.mp4", "--trust", "toy_envs")
    shutil.copytree(run.path, "logs/twin")
    broken = Path(shutil.copytree(run.path, "logs/broken"), "summary.json")
    broken.write_text(json.dumps(json.loads(broken.read_text()) | {"status": "interrupted"}))
    Path(shutil.copytree(run.path, "logs/damaged"), "evaluations.npz").write_text("hello")

    command("report", "logs", "logs/ppo", "--figures", "pdf")
    scores = {
        (row["env"], row["group"]): (row["seeds"], float(row["iqm"]))
        for row in rows_of("scores.csv")
    }
    assert scores == {
        ("Counter-v0", "a2c"): ("2", 10),
        ("Counter-v0", "ppo"): ("2", 3),
        ("Pays-v0", "a2c"): ("2", 1),
        ("Pays-v0", "ppo"): ("2", 1),
        ("all, normalised", "a2c"): ("", 1),
        ("all, normalised", "ppo"): ("", 0.5),
    }
    curve = [
        row
        for row in rows_of("curves.csv")
        if (row["env"], row["group"], row["curve"]) == ("Counter-v0", "ppo", "steps")
    ]
    assert (float(curve[0]["x"]), float(curve[-1]["x"]), {float(row["iqm"]) for row in curve}) == (
        4,
        128,
        {3},
    )
    page = Page()
    assert {"svg", "video"} <= page.tags
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert all(
        words in page.text
        for words in (
            "a2c · unfinished",
            "same settings and seed",
            "logs/damaged was left out",
            "env_kwargs.length",
        )
    )
    assert Path("report_files/curves-1-Counter-v0.pdf").read_bytes().startswith(b"%PDF")


def test_names_stay_text(train, command):
    name = '=1+1<script>alert("$x^$")</script>'
    for note in (name, "plain"):
        summary = train("toy_envs:Counter-v0", env_kwargs={"note": note}).path / "summary.json"
        summary.write_text(json.dumps(json.loads(summary.read_text()) | {"env": name}))
    command("report", "logs", "--title", name)
    page = Page()
    assert "script" not in page.tags
    assert f"ppo · note={name}" in page.text
    assert {row["env"] for row in rows_of("runs.csv")} == {f"'{name}"}


@pytest.mark.slow
def test_atari_frames_are_counted_as_steps(train, command):
    train(
        "BreakoutNoFrameskip-v4",
        preset="fast",
        n_timesteps=640,
        n_epochs=1,
        vec_env="dummy",
        compile="off",
    )
    command("report", "logs")
    assert (
        300 < max(float(row["x"]) for row in rows_of("curves.csv") if row["curve"] == "steps") < 680
    )


def test_groups_are_pooled_over_envs_by_their_settings_and_not_by_their_order():
    def record(env, value):
        settings, curves = (
            dict.fromkeys("abcd", value),
            {"evaluation": Curve(np.ones(1), np.full(1, value))},
        )
        return Record(
            Path(f"{env}{value}"),
            "Touchline",
            "ppo",
            env,
            0,
            "finished",
            1,
            1,
            settings,
            curves,
            None,
        )

    comparisons, _ = compare(
        [record("x", 1), record("x", 2), record("y", 2), record("y", 1)], ReportOptions()
    )
    assert [summary.mean for summary in across_envs(comparisons).summaries.values()] == [1, 0]

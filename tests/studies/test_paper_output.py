"""What a report gives for a paper, from runs whose scores are written by hand."""

import csv
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread
from scipy.stats import bootstrap, mannwhitneyu

import touchline
from touchline.studies.report.curves import Curve, smoothed
from touchline.studies.report.outputs.latex import escaped
from touchline.studies.report.statistics import improvement

AWKWARD = "[a_b] 50% & $x^2$ #1 {~} \\input{x} <|> --\"'`*\n\nend"


@pytest.fixture
def without_charts(monkeypatch):
    monkeypatch.setattr("touchline.studies.report.outputs.page.draw_curves", lambda *_: "")


def write_runs(finals, env="A-v0", costs=None, course=(0, 0), **settings):
    """Write a finished run for each final reward, whose earlier evaluations are `course`."""
    for seed, final in enumerate(finals):
        folder = Path("logs", str(len(list(Path().glob("logs/*")))))
        folder.mkdir(parents=True)
        rewards = np.array([*course, final], float)[:, None]
        steps = 10 * np.arange(1, len(rewards) + 1)
        np.savez(folder / "evaluations.npz", timesteps=steps, results=rewards)
        (folder / "0.monitor.csv").write_text(f"#{{}}\nr,l,t\n{-final},10,1\n")
        (folder / "config.yml").write_text(json.dumps({"any": {"n_timesteps": 30, **settings}}))
        summary = {"format_version": 1, "status": "finished", "algo": "ppo", "env": env}
        summary |= {"seed": seed, "steps": int(steps[-1])}
        if costs:
            summary["log_info"] = {"cost": {"eval": costs[seed], "rollout": 2 * costs[seed]}}
        (folder / "summary.json").write_text(json.dumps(summary))


def rows_of(name):
    with Path("report_files", name).open(newline="") as file:
        return list(csv.DictReader(file))


def chances(report):
    return {(row["env"], row["group"]): row["probability"] for row in report.improvements}


def mann_whitney(first, second, axis=-1):
    pairs = first.shape[axis] * second.shape[axis]
    return mannwhitneyu(first, second, axis=axis, method="asymptotic").statistic / pairs


@given(*[st.lists(st.integers(0, 5), min_size=1, max_size=8).map(np.array)] * 2)
def test_the_probability_of_improvement_is_mann_and_whitneys(first, second):
    assert improvement([first], [second]).value == pytest.approx(mann_whitney(first, second))


def test_its_interval_is_scipys_with_each_side_and_env_resampled_apart():
    generator = np.random.default_rng(0)
    a, b, c, d = (
        generator.normal(*each) for each in ((1, 1, 9), (0, 1, 14), (0, 1, 20), (0, 3, 6))
    )
    oracle = bootstrap(
        (a, b, c, d),
        lambda a, b, c, d, axis: (mann_whitney(a, b, axis) + mann_whitney(c, d, axis)) / 2,
        n_resamples=4000,
        method="percentile",
        rng=0,
    )
    assert improvement([a, c], [b, d])[1:] == pytest.approx(oracle.confidence_interval, abs=0.02)
    assert np.isnan(improvement([a[:1]], [b])[1:]).all()


def test_worked_numbers_reach_the_page_the_csv_and_the_latex(without_charts):
    write_runs([1, 2, 4, 13], gamma=0.9)
    write_runs([2, 3], gamma=0.8)
    write_runs([0], "B-v0", gamma=0.9)
    write_runs([-8], "B-v0", gamma=0.8)
    report = touchline.report("logs")

    first = report.rows[0]
    assert (first["group"], first["iqm"], first["mean"]) == ("ppo · gamma=0.9", 3, 5)
    assert first["std"] == pytest.approx(((16 + 9 + 1 + 64) / 3) ** 0.5)
    assert report.rows[2]["std"] is None
    # Of the eight pairs on A, it wins four and ties one.
    assert chances(report) == {
        ("A-v0", "ppo · gamma=0.9"): 4.5 / 8,
        ("A-v0", "ppo · gamma=0.8"): 3.5 / 8,
        ("B-v0", "ppo · gamma=0.9"): 1,
        ("B-v0", "ppo · gamma=0.8"): 0,
        ("all, normalised", "ppo · gamma=0.9"): (4.5 / 8 + 1) / 2,
        ("all, normalised", "ppo · gamma=0.8"): 3.5 / 8 / 2,
    }
    forth, back = rows_of("improvement.csv")[:2]
    assert float(forth["low"]) == pytest.approx(1 - float(back["high"]))
    page = report.path.read_text()
    assert "5.00 ± 5.48" in page
    assert "<b>0.78</b>" in page
    latex = (report.files / "scores.tex").read_text()
    group = r"ppo \textperiodcentered{} gamma=0.8"
    assert rf"{group} & 2 & $2.500$ & $[2.000, 3.000]$ & $2.500 \pm 0.707$ \\" in latex
    assert rf"{group} & 1 & $-8.000$ & -- & $-8.000$ \\" in latex


def test_a_chosen_metric_scores_and_ranks(without_charts, command):
    for env in ("A-v0", "B-v0"):
        write_runs([5, 7], env, costs=[10, 30], gamma=0.9)
        write_runs([1, 3], env, costs=[2, 4], gamma=0.8)
        write_runs([9], env, gamma=0.7)

    def ranked(**options):
        report = touchline.report("logs", **options)
        return [(row["gamma"], row["iqm"]) for row in report.rows if row["env"] == "A-v0"], report

    assert ranked()[0] == [(0.7, 9), (0.9, 6), (0.8, 2)]
    assert ranked(metric="rollout/ep_rew_mean")[0] == [(0.8, -2), (0.9, -6), (0.7, -9)]
    assert ranked(metric="rollout/cost")[0] == [(0.9, 40), (0.8, 6)]
    order, report = ranked(metric="cost", lower_is_better=True)
    assert order == [(0.8, 3), (0.9, 20)]
    assert report.rows[0]["metric"] == "eval/cost"
    assert chances(report)["A-v0", "ppo · gamma=0.8"] == 1
    assert [row["mean"] for row in report.rows[-2:]] == pytest.approx([27 / 28, 10 / 28])
    assert "gamma=0.7 has no score on A-v0, as a run of it lacks eval/cost" in report.remarks[0]

    assert "Did you mean 'eval/cost'" in command("report", "logs", "--metric", "cots", status=2)
    assert "needs a metric" in command("report", "logs", "--lower-is-better", status=2)
    assert "single_figures" in command("report", "logs", "--figure-width", "5", status=2)
    assert "smoothing" in command("report", "logs", "--smoothing", "10", status=2)


def test_smoothing_is_centred_and_leaves_the_scores_alone(without_charts):
    write_runs([6], course=[0, 9, 0, 3])
    write_runs([0, 8], course=[0, 3, 0, 9], gamma=0.9)
    report = touchline.report("logs", smoothing=0.5)
    assert [row["iqm"] for row in report.rows] == [6, 4]
    points = [row for row in rows_of("curves.csv") if row["curve"] == "evaluation"]
    assert [float(row["iqm"]) for row in points[:5]] == [0, 3, 4, 3, 6]
    assert float(points[8]["std"]) == pytest.approx(np.std([3, 17 / 3], ddof=1))
    assert "window of 50% of their length" in report.path.read_text()

    x = np.linspace(0.1, 0.7, 61)
    assert smoothed(Curve(x, 3 * x), 0.1).y == pytest.approx(3 * x)


def test_each_swept_setting_has_a_column(without_charts):
    for std, rate in ((-0.5, 0.001), (1, "lin_1e-3")):
        write_runs([1], learning_rate=rate, policy_kwargs={"log_std_init": std})
    report = touchline.report("logs")
    assert "gamma" not in report.rows[0]
    for name in ("scores.csv", "runs.csv", "curves.csv"):
        rows = rows_of(name)
        cells = {(row["learning_rate"], float(row["policy_kwargs.log_std_init"])) for row in rows}
        assert cells == {("0.001", -0.5), ("lin_1e-3", 1)}


def test_a_setting_does_not_replace_a_fixed_column(without_charts):
    write_runs([1, 3], std=7)
    write_runs([0], std=8)
    row = touchline.report("logs").rows[0]
    assert (row["std"], row["settings.std"]) == (pytest.approx(2**0.5), 7)


def test_single_figures_have_their_size_and_the_chosen_lines(without_charts, monkeypatch):
    write_runs([0, 0, 0, 8], AWKWARD)
    drawn = []
    monkeypatch.setattr("matplotlib.axes.Axes.fill_between", lambda *band, **_: drawn.append(band))
    touchline.report("logs", single_figures=True, figure_width=2, lines="mean")
    ((_, _, low, high),) = drawn
    assert (low[-1], high[-1]) == (2 - 4, 2 + 4)
    files = sorted(Path("report_files/single").iterdir())
    assert [imread(file).shape[1] for file in files] == [600, 600]

    touchline.report("logs", single_figures=True, figures="pdf")
    for file in files:
        assert b"/Type3" not in file.with_suffix(".pdf").read_bytes()


@given(st.text() | st.text("\\{}$&#^_%~[*-\n a"))
def test_escaped_text_has_no_syntax_left(text):
    commands = r"\\text[a-z]+\{\}|\\texttt\{\\char34\}|\\[#$%&_{}]|\{[\[*]?\}"
    assert not re.search(r"[\\{}$&#^_%~\[*\n]|--", re.sub(commands, ".", escaped(text)))


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="no LaTeX")
def test_latex_prints_names_as_they_are(without_charts):
    write_runs([1, 2], "x_1 & y", env_kwargs={"note": AWKWARD})
    write_runs([1, 2], "x_1 & y", env_kwargs={"note": "plain"})
    touchline.report("logs")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage[paperwidth=30cm]{geometry}\usepackage{booktabs}"
        r"\begin{document}\input{report_files/scores}\end{document}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, capture_output=True)
    subprocess.run(["pdftotext", "paper.pdf"], check=True)
    printed = Path("paper.txt").read_text()
    assert all(words in printed for words in ("50% & $x", "#1", r"\input{x} <|> --", "* end"))

"""A resume is called exact only on evidence."""

import enum
import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from broken_runs import broken, resume
from pretend_gpu import Card, pretend
from run_contents import contents_of
from toy_callbacks import Crash, Mishap
from toy_levels import Calls, Levels, RestoresByItself, SavedLevel, SavedTime, StopsByCounting

import touchline
from touchline.parts.optimise.drivers import native
from touchline.runs.storage.state_file import load_state, save_state

SHORT = {"env_kwargs": {"max_episode_steps": 11}, "n_timesteps": 256}


def reasons_of(run):
    assert run.summary["exact"] is False
    assert json.loads((run.path / "summary.json").read_text())["exact"] is False
    return "; ".join(run.summary["resumes"][-1]["reasons"])


def resumed_with(train, env, make_callback):
    path = broken(train, env, callbacks=[make_callback(), Mishap(150)])
    return touchline.resume(path, env=env, callbacks=[make_callback(), Mishap()], verbose=0)


@pytest.mark.parametrize("env", [Levels, SavedTime, SavedLevel])
def test_a_level_that_a_callback_set_comes_back(train, env):
    plan = {20: ("set_level", 4), 44: ("raise_level",), 100: ("raise_level",)}
    run = resumed_with(train, env, lambda: Calls(plan))
    if env is Levels:  # the last call fell just after a reset, which a replay cannot put it behind
        assert "in mid-episode" in reasons_of(run)
    else:
        assert run.summary["exact"]
    assert (run.path / "levels").read_text() == "[6, 6]"
    assert contents_of(run.path) == contents_of(
        train(env, n_timesteps=256, callbacks=[Calls(plan)]).path
    )


def test_a_level_outlasts_two_resumes_exactly(train):
    def callbacks(at=None):
        return [Calls({20: ("set_level", 6)}), Mishap(at)]

    path = broken(train, Levels, callbacks=callbacks(150))
    (path / "mishap").unlink()
    with pytest.raises(Crash):
        touchline.resume(path, env=Levels, callbacks=callbacks(230))
    run = touchline.resume(path, env=Levels, callbacks=callbacks())
    assert (path / "levels").read_text() == "[6, 6]"
    assert [each["exact"] for each in run.summary["resumes"]] == [True, True]


def test_a_callback_that_restores_the_level_itself_does_not_double_it(train):
    run = resumed_with(
        train, Levels, lambda: RestoresByItself({20: ("raise_level",), 40: ("raise_level",)})
    )
    assert (run.path / "levels").read_text() == "[3, 3]"


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (("set_level", lambda: 6), "not plain data"),
        (("set_level", enum.IntEnum("Level", "EASY HARD").HARD), "not plain data"),
        (("draw_level",), "drew from the envs' random numbers"),
        (("pace",), "pace failed when it was made again"),
    ],
)
def test_a_call_that_cannot_be_made_again_is_named(train, call, reason):
    assert reason in reasons_of(resumed_with(train, SavedTime, lambda: Calls({22: call})))


def test_past_the_limit_the_last_call_of_each_method_is_kept(train, monkeypatch):
    monkeypatch.setattr("touchline.runs.observers.env_calls.MOST_CALLS", 5)
    plan = {2 * level: ("set_level", level) for level in range(1, 7)}
    run = resumed_with(train, SavedTime, lambda: Calls(plan))
    assert "too many calls" in reasons_of(run)
    assert (run.path / "levels").read_text() == "[6, 6]"


@pytest.mark.slow
def test_a_worker_that_is_replaced_gets_the_level(train):
    class Dooms(Calls):
        def on_step(self, progress):
            super().on_step(progress)
            if progress.steps == 40:
                self.run.call("die_once")

    run = train(
        Levels, n_envs=1, workers=1, restart_workers=1, callbacks=[Dooms({20: ("set_level", 6)})]
    )
    assert (run.summary["worker_restarts"], (run.path / "levels").read_text()) == (1, "[6]")


def test_a_callback_that_keeps_state_and_does_not_save_it_is_named(train):
    run = resumed_with(train, Levels, StopsByCounting)
    assert "StopsByCounting has no state_dict(), and has lost its seen" in reasons_of(run)


@pytest.mark.parametrize("limit", [400, 500])
def test_another_function_for_the_env_is_named(train, limit):
    def make(limit):
        return lambda: gym.make("CartPole-v1", max_episode_steps=limit)

    run = resume(broken(train, make(500)), env=make(limit))
    assert run.summary["exact"] if limit == 500 else "not made as it was" in reasons_of(run)


def test_a_setting_that_was_edited_in_the_record_is_named(train):
    path = broken(train)
    (path / "config.yml").unlink()
    (path / "run.json").write_text(
        (path / "run.json").read_text().replace('"n_epochs": 2', '"n_epochs": 3')
    )
    assert "n_epochs was 2 and is 3" in reasons_of(resume(path))


@pytest.mark.parametrize("pattern", ["0.monitor.csv", "events.*"])
@pytest.mark.parametrize(
    "harm",
    [
        Path.unlink,
        lambda file: file.write_bytes(file.read_bytes()[:130]),
        lambda file: file.write_bytes(
            file.read_bytes().replace(b"11", b"12").replace(b"train", b"brain")
        ),
    ],
    ids=["deleted", "cut", "edited"],
)
def test_a_log_that_lost_something_is_told_and_recorded(train, caplog, pattern, harm):
    path = broken(train, **SHORT)
    harm(file := next(path.glob(pattern)))
    harmed = file.read_bytes() if file.exists() else None
    assert f"{file.name} has lost" in reasons_of(resume(path))
    assert file.name in caplog.text
    assert harmed is None or (path / "set_aside_1" / file.name).read_bytes() == harmed
    assert contents_of(path)["train/learning_rate"][-1][0] == 256


def test_rows_are_not_doubled_when_an_early_one_was_removed(train):
    unbroken, path = train(**SHORT), broken(train, **SHORT)
    lines = (path / "0.monitor.csv").read_text().splitlines(keepends=True)
    (path / "0.monitor.csv").write_text("".join(lines[:2] + lines[3:]))
    assert "lost rows" in reasons_of(resume(path))
    columns, _, *rows = contents_of(unbroken.path)["0.monitor.csv"]
    assert contents_of(path)["0.monitor.csv"] == [columns, *rows]


@pytest.mark.parametrize(
    ("pattern", "mark"), [("*.csv", b""), ("*.csv", b"\xef\xbb\xbf"), ("events.*", b"")]
)
def test_crlf_loses_nothing(train, pattern, mark):
    unbroken, path = train(**SHORT), broken(train, **SHORT)
    for file in path.glob(pattern):
        file.write_bytes(mark + file.read_bytes().replace(b"\n", b"\r\n"))
    assert resume(path).summary["exact"]
    assert contents_of(path) == contents_of(unbroken.path)


def test_crlf_loses_nothing_in_a_run_without_checksums_of_its_logs():
    stored = Path(__file__).with_name("stored") / "ppo_lstm-run-1"
    clean, edited = (Path(shutil.copytree(stored, name)) for name in ("clean", "edited"))
    for file in (*edited.glob("*.csv"), *edited.glob("events.*")):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert resume(edited).summary["resumes"] == resume(clean).summary["resumes"]
    assert "has lost" not in (edited / "summary.json").read_text()
    assert contents_of(edited) == contents_of(clean)


@pytest.mark.slow
def test_a_compiled_run_resumes_exactly_where_the_cache_cannot_be_written(train, monkeypatch):
    options = {"compile": "on", "n_timesteps": 256, "policy_kwargs": {"net_arch": []}}
    unbroken, path = train(**options), broken(train, **options)
    Path("file").touch()
    monkeypatch.setenv("TOUCHLINE_CACHE", "file/cache")
    run = resume(path)
    assert (run.summary["mode"], run.summary["exact"]) == ("compiled", True)
    assert contents_of(path) == contents_of(unbroken.path)


def cannot_compile(*arguments):
    raise native.CannotCompile("the compiler broke")


@pytest.mark.parametrize(
    ("before", "after", "save_freq", "reason"),
    [
        (native.compile_natively, cannot_compile, 106, "was compiled and is eager"),
        (native.compile_natively, cannot_compile, None, "was compiled and is eager"),
        (cannot_compile, native.compile_natively, None, "was eager and is compiled"),
        (cannot_compile, native.compile_natively, 106, None),
        (cannot_compile, cannot_compile, None, None),
    ],
)
def test_a_change_of_driver_is_named(train, monkeypatch, before, after, save_freq, reason):
    monkeypatch.setattr("touchline.parts.optimise.drivers.compiled.compile_natively", before)
    path = broken(train, compile="on", save_freq=save_freq)
    monkeypatch.setattr("touchline.parts.optimise.drivers.compiled.compile_natively", after)
    run = resume(path)
    if reason is None:
        assert (run.summary["mode"], run.summary["exact"]) == ("eager", True)
    else:
        assert reason in reasons_of(run)


def test_resume_takes_a_device(train, command):
    path = broken(train)
    record = (path / "run.json").read_text()
    (path / "run.json").write_text(record.replace('"device": "cpu"', '"device": "cuda:7"'))
    assert "cuda:9" in command("resume", path, "--device", "cuda:9", status=2)
    assert ", cpu, " in command("resume", path, "--device", "cpu")
    assert json.loads((path / "run.json").read_text())["options"]["device"] == "cpu"


def test_a_state_from_a_card_that_is_missing_loads_on_the_cpu(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "device", torch.device("cuda:7"), raising=False)
        save_state({"weights": torch.arange(3.0)}, Path("state"))
    assert b"cuda:7" in Path("state").read_bytes()
    assert load_state(Path("state"))["weights"].tolist() == [0, 1, 2]
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 8)
    assert load_state(Path("state"), device=torch.device("cpu"))["weights"].is_cpu


@pytest.mark.parametrize(
    ("cards", "device", "reason"),
    [
        (0, None, "the device was"),
        (2, "cpu", "the device was"),
        (2, "cuda:0", "the GPU was cuda:1 and is cuda:0"),
    ],
)
def test_a_run_from_another_card_goes_on_and_says_so(train, cards, device, reason):
    with pretend(Card(), Card()):
        path = broken(train, device="cuda:1")
    with pretend(*[Card()] * cards) if cards else nullcontext():
        run = resume(path, device=device)
    assert reason in reasons_of(run)
    recorded = json.loads((path / "run.json").read_text())["options"]["device"]
    assert (run.summary["device"], recorded) == (device or "cpu", device or "cuda:1")


def test_a_users_encoder_on_a_gpu_is_no_evidence(train):
    with pretend(Card()):
        encoder = {"features_extractor_class": "toy_networks.Dense"}
        run = resume(broken(train, device="cuda", policy_kwargs=encoder))
    assert "your own encoder" in reasons_of(run)

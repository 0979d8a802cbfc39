"""Runs that were stored before a setting existed."""

import json

import pytest
import yaml
from broken_runs import SMALL, broken, resume
from run_contents import contents_of

from touchline.runs.identity.work import Identity
from touchline.runs.spec import settings_in
from touchline.runs.training import exactness

NEWER = ("training_wrapper", "log_info")


def without_the_newer(settings):
    older = {key: value for key, value in settings.items() if key not in NEWER}
    assert len(older) == len(settings) - len(NEWER)
    network = dict(older["policy_kwargs"])
    del network["ortho_init"]  # it stands for a key that comes to be inside a setting
    return older | {"policy_kwargs": network}


def change_record(path, change):
    record = json.loads((path / "run.json").read_text())
    record["settings"] = change(record["settings"])
    (path / "run.json").write_text(json.dumps(record))
    config = {"format_version": 1, "CartPole-v1": record["settings"]}
    (path / "config.yml").write_text(yaml.safe_dump(config))


@pytest.fixture
def older_run(train, monkeypatch):
    """A broken run whose record and checkpoints lack some settings."""
    facts = exactness._facts_of_settings
    with monkeypatch.context() as patch:
        patch.setattr(exactness, "_facts_of_settings", lambda data: facts(without_the_newer(data)))
        path = broken(train, **SMALL)
    change_record(path, without_the_newer)
    return path


def identity_in(folder):
    record = json.loads((folder / "run.json").read_text())
    return Identity.recorded(folder, record, settings_in(folder, record).to_data())


def test_it_resumes_exactly(train, older_run):
    assert resume(older_run).summary["resumes"] == [{"steps": 106, "exact": True, "reasons": []}]
    assert contents_of(older_run) == contents_of(train(n_timesteps=256, **SMALL).path)


def test_it_is_the_same_work_as_a_run_of_today(train, older_run):
    broken(train, **SMALL)
    today = older_run.with_name("CartPole-v1_2")
    assert identity_in(older_run).key == identity_in(today).key


def test_a_newer_setting_that_was_added_by_hand_is_named(older_run):
    wrapper = {"training_wrapper": [{"gymnasium.wrappers.ClipReward": {"max_reward": 0.5}}]}
    change_record(older_run, lambda settings: settings | wrapper)
    (record,) = resume(older_run).summary["resumes"]
    assert any("training_wrapper was []" in reason for reason in record["reasons"])

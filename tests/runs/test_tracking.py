"""With W&B's real client, offline."""

import json
from pathlib import Path

import pytest
import wandb
from toy_callbacks import Crash, Mishap
from wandb.proto.wandb_internal_pb2 import Record

import touchline

_FILE_HEADER, _BLOCK, _CHUNK_HEADER = 7, 32768, 7


@pytest.fixture(autouse=True)
def _without_a_service_left():
    yield
    wandb.teardown()


def records_in(path):
    """An offline run is a LevelDB log of protobufs."""
    data, at, whole = path.read_bytes(), _FILE_HEADER, b""
    while at + _CHUNK_HEADER <= len(data):
        if (room := _BLOCK - at % _BLOCK) < _CHUNK_HEADER:
            at += room
            continue
        size, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        whole, at = (
            whole + data[at + _CHUNK_HEADER : at + _CHUNK_HEADER + size],
            at + _CHUNK_HEADER + size,
        )
        if kind in (1, 4):
            yield Record.FromString(whole)
            whole = b""


def test_a_resumed_run_goes_on_in_the_same_tracked_run(train):
    names = {"wandb_project_name": "p", "wandb_group": "g", "wandb_tags": ["a", "b"]}
    with pytest.raises(Crash):
        train(track=True, save_freq=64, callbacks=[Mishap(100)], **names)
    path = touchline.resume("logs/ppo/CartPole-v1_1", callbacks=[Mishap()]).path
    wandb.teardown()
    logs = [
        list(records_in(file))
        for file in sorted(
            path.glob("wandb/offline-run-*/*.wandb"), key=lambda p: p.stat().st_mtime
        )
    ]
    runs = [next(record.run for record in log if record.HasField("run")) for log in logs]
    assert len(runs) == 2
    assert {(run.run_id, run.project, run.run_group, *run.tags) for run in runs} == {
        (runs[0].run_id, "p", "g", "a", "b")
    }
    records = [record for log in logs for record in log]
    settings = {
        item.key or item.nested_key[0]: item.value_json
        for record in records
        for item in record.config.update
    }
    assert settings["n_steps"] == "32"
    rows = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in r.history.item}
        for r in records
    ]
    assert [row["global_step"] for row in rows if "train/loss" in row] == [64, 128]
    assert list(path.glob("wandb/offline-run-*/files/media/videos/*.mp4"))


@pytest.mark.parametrize("place", ["wandb.init", "wandb.Run.log"])
def test_a_trackers_failure_never_stops_training(train, monkeypatch, caplog, place):
    monkeypatch.setattr(place, lambda *_, **__: 1 / 0)
    assert train(track=True).summary["status"] == "finished"
    assert caplog.text.count("W&B failed") == 1


def test_tracking_is_off_by_default(train):
    train()
    assert not list(Path().rglob("wandb"))

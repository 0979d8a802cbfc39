"""No command destroys what its --output names."""

import shutil
from pathlib import Path

import pytest

from touchline.interop import onnx_export


@pytest.fixture
def quick_export(monkeypatch):
    monkeypatch.setattr(
        onnx_export, "to_onnx", lambda policy, is_team, metadata: metadata["steps"].encode()
    )


@pytest.mark.parametrize(("verb", "name"), [("export", "model.onnx"), ("video", "model.mp4")])
def test_an_output_that_is_a_model_or_a_folder_is_refused(train, command, quick_export, verb, name):
    original = train().path / "model.safetensors"
    shutil.copyfile(original, name)
    for source in (name, original):
        assert f"{name} is a model" in command(verb, source, "--output", name, status=2)
    assert Path(name).read_bytes() == original.read_bytes()
    Path(f"old.{name}").mkdir()
    assert "is a folder" in command(verb, original, "--output", f"old.{name}", status=2)


def test_an_export_keeps_what_it_replaces_unless_that_is_the_same(
    train, command, quick_export, caplog
):
    Path("policy.onnx").write_text("someone's")
    first, second = train(n_timesteps=64).path, train(n_timesteps=128).path
    for run in (first, first, second):
        command("export", run, "--output", "policy.onnx")
    files = {path.name: path.read_text() for path in Path().glob("policy*")}
    assert files == {"policy.onnx": "128", "policy.onnx.~1~": "someone's", "policy.onnx.~2~": "64"}
    assert "kept as policy.onnx.~2~" in caplog.text


def test_a_video_keeps_what_it_replaces_and_a_refused_one_changes_nothing(command):
    Path("film.gif").write_text("someone's")
    words = ["video", "--env", "CartPole-v1", "-n", "2", "--output", "film.gif"]
    command(*words, "--env-kwargs", "nonsense:1", status=2)
    assert [path.read_text() for path in Path().glob("*film*")] == ["someone's"]
    command(*words)
    assert Path("film.gif").read_bytes().startswith(b"GIF")
    assert Path("film.gif.~1~").read_text() == "someone's"


def test_an_import_writes_into_nothing_that_is_in_use(train, command):
    import stable_baselines3 as sb3

    sb3.A2C("MlpPolicy", "CartPole-v1", device="cpu").save("model.zip")
    run = train().path
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for output in ("model.zip", ".", run, run / "model.safetensors"):
        assert "is in use" in command("import", "model.zip", "--output", output, status=2)
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before

"""The package as a user installs it, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import touchline

ROOT = Path(__file__).parents[1]


def run(*words, **options):
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_trains_with_its_presets(source, tmp_path):
    shutil.copytree(ROOT / "src", "project/src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, "project")
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", "project")
        (requirement,) = Path("dist").glob("*.whl")
    else:
        git = ["git", "-C", "project", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
            run(*git, *words)
        requirement = f"git+{(tmp_path / 'project').as_uri()}"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", "site", requirement)
    shutil.rmtree("project")

    installed = {"env": {**os.environ, "PYTHONPATH": str(tmp_path / "site")}}
    assert str(tmp_path) in run(sys.executable, "-c", "import touchline; print(touchline.__file__)", **installed)
    words = ["--env", "ALE/Pong-v5", "--preset", "fast", "-n", "128", "--eval-freq", "0", "-params", "n_envs:2"]
    run("site/bin/touchline", "train", *words, **installed)
    assert touchline.load("logs/ppo/ALE-Pong-v5_1").observation_space.shape == (42, 42, 1)


def test_every_public_name_is_documented():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for module in (touchline, touchline.envs):
        assert all(getattr(module, name) and f"`{name}" in manual for name in module.__all__)


def test_every_setting_and_option_is_documented():
    from touchline.algorithms import ALGORITHMS
    from touchline.envs.atari.options import AtariOptions
    from touchline.experiment.options import RunOptions
    from touchline.learning.normalisers import NormalizeSettings
    from touchline.learning.replay.hindsight import HindsightSettings
    from touchline.settings.resolve import setting_names

    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    kinds = [NormalizeSettings, HindsightSettings, RunOptions]
    kinds += [variant.policy.model_fields["policy_kwargs"].annotation for variant in ALGORITHMS.values()]
    names = {*ALGORITHMS, *AtariOptions.__annotations__, *(name for kind in kinds for name in kind.model_fields)}
    names.update(*map(setting_names, ALGORITHMS))
    assert {name for name in names if f"`{name}`" not in manual} == set()


@pytest.mark.parametrize("page", ["python.md", "envs.md", "atari.md", "teams.md"])
def test_the_manuals_python_runs(page):
    blocks = [block.partition("```")[0] for block in (ROOT / "docs" / page).read_text().split("```python\n")[1:]]
    assert blocks
    Path("snippets.py").write_text("\n".join(blocks))
    run(sys.executable, "snippets.py")

"""The package as a user installs it, away from the checkout."""

import os
import re
import runpy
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
        git = [
            "git",
            "-C",
            "project",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
        ]
        for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
            run(*git, *words)
        requirement = f"git+{(tmp_path / 'project').as_uri()}"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        "site",
        requirement,
    )
    shutil.rmtree("project")

    installed = {"env": {**os.environ, "PYTHONPATH": str(tmp_path / "site")}}
    assert str(tmp_path) in run(
        sys.executable, "-c", "import touchline; print(touchline.__file__)", **installed
    )
    words = [
        "--env",
        "ALE/Pong-v5",
        "--preset",
        "fast",
        "-n",
        "128",
        "--eval-freq",
        "0",
        "-params",
        "n_envs:2",
    ]
    run("site/bin/touchline", "train", *words, **installed)
    assert touchline.load("logs/ppo/ALE-Pong-v5_1").observation_space.shape == (42, 42, 1)


def test_every_public_name_is_documented():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for module in (touchline, touchline.envs, touchline.callbacks):
        assert all(getattr(module, name) and f"`{name}" in manual for name in module.__all__)


def test_every_option_is_documented_and_the_reference_is_up_to_date():
    from touchline.envs.families.atari.options import AtariOptions
    from touchline.runs.options import RunOptions
    from touchline.studies.options import TuningOptions

    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    names = {*AtariOptions.__annotations__, *RunOptions.model_fields, *TuningOptions.model_fields}
    assert {name for name in names if f"`{name}`" not in manual} == set()
    generated = runpy.run_path(str(ROOT / "docs/make_reference.py"))["reference"]()
    assert (ROOT / "docs/reference.md").read_text() == f"{generated}\n", "run `make docs`"


def test_the_manuals_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if heading:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert heading in [
                    re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings
                ], (
                    page.name,
                    heading,
                )


@pytest.mark.parametrize(
    "example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name
)
def test_each_example_runs(example):
    run(sys.executable, example)  # each ends by checking its own result


@pytest.mark.parametrize("page", ["python.md", "envs.md", "atari.md", "teams.md"])
def test_the_manuals_python_runs(page):
    blocks = [
        block.partition("```")[0]
        for block in (ROOT / "docs" / page).read_text().split("```python\n")[1:]
    ]
    assert blocks
    Path("snippets.py").write_text("\n".join(blocks))
    run(sys.executable, "snippets.py")

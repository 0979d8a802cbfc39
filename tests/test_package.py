"""The package as a user installs it, away from the checkout."""

import inspect
import os
import pickle
import re
import runpy
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import cloudpickle
import pytest

import touchline

ROOT = Path(__file__).parents[1]
PAGES_WITH_PYTHON = sorted(
    str(page.relative_to(ROOT))
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))
    if "```python" in page.read_text()
)


def public_names():
    packages = ["envs", "callbacks", "algorithms", "testing"]
    packages += [f"parts.{name}" for name in ("settings", "networks", "experience", "optimise")]
    modules = [touchline, *(import_module(f"touchline.{name}") for name in packages)]
    names = [(name, getattr(module, name)) for module in modules for name in module.__all__]
    records = touchline.algorithms.ALGORITHMS.values()
    return names + [(record.class_name, record.algorithm) for record in records]


def run(*words, **options):
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.slow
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
    undocumented = [
        name for name, _ in public_names() if not re.search(rf"`(\w+\.)*{name}\b", manual)
    ]
    assert not undocumented


def test_every_public_class_function_and_method_has_a_docstring():
    bare = []
    for name, value in public_names():
        if inspect.isfunction(value) and not inspect.getdoc(value):
            bare.append(name)
        if inspect.isclass(value):
            bare += [] if vars(value).get("__doc__") else [name]
            for key, member in vars(value).items():
                is_method = inspect.isfunction(member) or isinstance(member, property)
                if is_method and key[0] != "_" and not inspect.getdoc(getattr(value, key)):
                    bare.append(f"{name}.{key}")
    assert not bare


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


@pytest.mark.slow
@pytest.mark.parametrize(
    "example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name
)
def test_each_example_runs(example):
    run(sys.executable, example)  # each ends by checking its own result
    assert len(example.read_text().splitlines()) < 80


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES_WITH_PYTHON)
def test_the_manuals_python_runs(page):
    blocks = [
        block.partition("```")[0] for block in (ROOT / page).read_text().split("```python\n")[1:]
    ]
    assert blocks
    Path("snippets.py").write_text("\n".join(blocks))
    run(sys.executable, "snippets.py")


def test_a_scripts_function_that_names_the_package_can_be_sent_to_another_process():
    def version():
        return touchline.__version__

    assert pickle.loads(cloudpickle.dumps(version))() == touchline.__version__

"""Makes a venv with the oldest release of each dependency that pyproject.toml allows. CI skips it.

    python .ci/lowest.py ../lowest
    ../lowest/bin/pytest

It covers every extra but `peers`, which only the benchmarks use. Packages without a lower bound get
their newest release. The oldest torch is a download of several gigabytes, which `--torch` spares.
"""

import argparse
import re
import subprocess
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def requirements() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        names for extra, names in project["optional-dependencies"].items() if extra != "peers"
    ]
    return [requirement for names in (project["dependencies"], *extras) for requirement in names]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="where the venv goes")
    parser.add_argument(
        "--torch", metavar="WHEEL", help="install this file in place of the oldest torch"
    )
    arguments = parser.parse_args()

    bounded, unbounded = [], []
    for requirement in requirements():
        bound = re.search(r">=([\d.]+)", requirement)
        if arguments.torch and requirement.startswith("torch>"):
            bounded.append(arguments.torch)
        elif bound:
            # Without a ceiling, the resolver would answer a clash by taking a later release.
            bounded.append(f"{requirement},=={bound[1]}.*")
        else:
            unbounded.append(requirement)

    venv.create(arguments.folder, with_pip=True)
    python = str(arguments.folder / "bin" / "python")
    subprocess.run([python, "-m", "pip", "install", "--quiet", "uv"], check=True)
    install = [python, "-m", "uv", "pip", "install", "--python", python]
    subprocess.run(
        [*install, "--resolution", "lowest-direct", "--only-binary", ":all:", *bounded], check=True
    )
    installed = arguments.folder / "installed.txt"
    installed.write_bytes(
        subprocess.check_output([python, "-m", "uv", "pip", "freeze", "--python", python])
    )
    subprocess.run([*install, "--constraint", str(installed), *unbounded], check=True)
    subprocess.run([*install, "--no-deps", "--editable", str(ROOT)], check=True)


if __name__ == "__main__":
    main()

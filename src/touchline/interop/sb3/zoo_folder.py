"""A run folder that RL Baselines3 Zoo wrote, or one as its `push_to_hub` lays it out."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from touchline.base.errors import InputError
from touchline.settings.yaml_file import flawless, read_with_flaws

_ON_THE_HUB = ("args.yml", "config.yml", "env_kwargs.yml")
# The keys of either file that say what a model sees, and which run it is.
_NEEDED = (
    *("algo", "env", "env_kwargs", "env_wrapper", "frame_stack", "gym_packages"),
    *("n_timesteps", "normalize", "vec_env_wrapper"),
)


@dataclass(frozen=True)
class ZooFolder:
    path: Path
    inner: Path  # holds the settings and the statistics. It is named after the env, or on the Hub is `path` itself

    @classmethod
    def around(cls, path: Path) -> Self | None:
        """The Zoo's run that `path` is, or is a model of."""
        folder = path if path.is_dir() else path.parent
        if all((folder / name).exists() for name in _ON_THE_HUB):
            return cls(folder, folder)
        inner = sorted(found.parent for found in folder.glob("*/args.yml"))
        inner = [each for each in inner if not all((each / name).exists() for name in _ON_THE_HUB)]
        if len(inner) > 1 and path.is_file():
            inner = [each for each in inner if each.name == path.stem]
        return (
            cls(folder, inner[0])
            if len(inner) == 1 and (inner[0] / "config.yml").exists()
            else None
        )

    @property
    def final_model(self) -> Path:
        if self.inner == self.path:
            name = f"{self.arguments.get('algo')}-{self.arguments.get('env')}"
            return self.path / f"{name.replace('/', '-')}.zip"
        return self.path / f"{self.inner.name}.zip"

    @property
    def best_model(self) -> Path:
        return self.path / "best_model.zip"

    @property
    def statistics(self) -> Path:
        return self.inner / ("vec_normalize.pkl" if self.inner == self.path else "vecnormalize.pkl")

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """Its command line."""
        return _mapping_in(self.inner / "args.yml")

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Its entry as it was typed, with the overrides of the command line."""
        settings, arguments = _mapping_in(self.inner / "config.yml"), self.arguments
        total = (
            {"n_timesteps": arguments["n_timesteps"]}
            if (arguments.get("n_timesteps") or 0) > 0
            else {}
        )
        return (
            settings
            | total
            | ({"env_kwargs": arguments["env_kwargs"]} if arguments.get("env_kwargs") else {})
        )

    def checkpoints(self) -> dict[int, Path]:
        matches = (
            (re.fullmatch(r"rl_model_(\d+)_steps\.zip", path.name), path)
            for path in self.path.glob("*.zip")
        )
        return dict(sorted((int(match[1]), path) for match, path in matches if match))


def _mapping_in(path: Path) -> dict[str, Any]:
    """Any other value may be an object, such as a schedule. The reason that it is not read stands for it."""
    if not isinstance(content := read_with_flaws(path), dict):
        flawless(content)
        raise InputError(f"{path} must map names to values.")
    for key, value in content.items():
        try:
            flawless(value)
        except InputError as error:
            if key in _NEEDED:
                raise
            content[key] = str(error)
    return content

"""Finds the entry that applies to an env, in the user's file or in a preset."""

import logging
import re
import runpy
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from touchline.algorithms import find_algorithm
from touchline.base.errors import InputError, did_you_mean
from touchline.settings.run_settings import RunSettings
from touchline.settings.yaml_file import Flaw, Located, flawless, read_with_flaws

logger = logging.getLogger("touchline")

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Entry:
    values: dict[str, Any]
    source: str  # the file or preset, as messages name it
    key: str

    def where(self, path: tuple[Any, ...]) -> str:
        """The file and, if it is known, the line of a setting such as ("policy_kwargs", "net_arch")."""
        line, holder = None, self.values
        for name in path:
            if not isinstance(holder, Located) or name not in holder:
                break
            line, holder = holder.lines[name], holder[name]
        return (
            f"{self.source}, entry '{self.key}'" if line is None else f"{self.source}, line {line}"
        )


def find_entry(
    algo: str, env_id: str, family: str | None, conf_file: str | Path | None, preset: str | None
) -> Entry:
    """The Zoo's rule: the exact id; else `atari` for an Atari game, and `default` for anything else.

    A team's env takes its family's entry, such as `football`, if there is one. Faults in the
    other entries do not count.
    """
    if conf_file is not None and preset is not None:
        raise InputError(
            "Give a settings file or a preset, not both. `--dry-run` prints a preset as a file."
        )
    if conf_file is None and preset is None and find_algorithm(algo).presets is None:
        return Entry({}, f"the defaults of {algo}", "default")
    preset = preset or "default"
    source = f"the {preset} preset" if conf_file is None else str(conf_file)
    entries = _read(_preset_path(algo, preset) if conf_file is None else Path(conf_file))
    name, fallback = (
        env_id.rpartition(":")[2],
        family if family == "atari" or family in entries else "default",
    )
    key = next((key for key in (env_id, name) if key in entries), fallback)
    if key == fallback:
        for other in entries:
            if str(other).casefold() == name.casefold():
                raise InputError(
                    f"{source} has an entry for '{other}', but the env is '{name}'. Check the capitals."
                )
    if key not in entries:
        raise InputError(
            f"{source} has no entry for '{name}', and no '{fallback}' entry; it has {', '.join(map(str, entries))}."
            f"{did_you_mean(name, map(str, entries))}"
        )
    if not isinstance(flawless(entries[key]), dict):
        raise InputError(f"{source}: the entry '{key}' must hold settings, indented beneath it.")
    _check_strays(algo, entries, key, source)
    return Entry(entries[key], source, key)


def _check_strays(algo: str, entries: dict[str, Any], used: str, source: str) -> None:
    """A setting that has lost its indent would be missed. It belongs to the entry above it."""
    variant = find_algorithm(algo)
    settings = {
        *RunSettings.model_fields,
        *variant.policy.model_fields,
        *variant.settings.model_fields,
    }
    above = None
    for key, value in entries.items():
        looks_like_an_entry = isinstance(value, dict | Flaw | None) or not str(key).isidentifier()
        if looks_like_an_entry and key not in settings:
            above = key
        elif key not in getattr(entries, "anchored", ()):  # such a value is there to be shared
            where = Entry(entries, source, key).where((key,))
            message = f"{where}: '{key}' is not an entry. Settings go indented beneath an env id."
            if above in (None, used) or _draws_on(entries, used, above, key):
                raise InputError(message)
            logger.warning("%s It has no effect on '%s'.", message, used)


def _draws_on(entries: dict[str, Any], used: str, first: str, end: str) -> bool:
    """Whether a merge or an alias gives the entry `used` a line from the key `first` up to `end`."""
    if not isinstance(entries, Located):
        return True  # in a Python file, a stray's place says nothing
    lines = entries[used].lines.values()
    return any(entries.lines[first] <= line < entries.lines[end] for line in lines)


def sole_entry(path: Path) -> Entry:
    """The one entry of a run's `config.yml`."""
    entries = flawless(_read(path))
    key, values = next(iter(entries.items()), ("", None))
    if len(entries) != 1 or not isinstance(values, dict):
        raise InputError(f"{path} must hold one env's settings.")
    return Entry(values, str(path), key)


def _preset_path(algo: str, preset: str) -> Path:
    folder = find_algorithm(algo).presets
    presets = {path.stem: path for path in folder.glob("*.yml")} if folder else {}
    if preset not in presets:
        raise InputError(f"{algo} has no preset '{preset}'. It has: {', '.join(sorted(presets))}.")
    return presets[preset]


def _read(path: Path) -> dict[str, Any]:
    is_module = (
        re.fullmatch(r"\w+(\.\w+)*", str(path))
        and path.suffix not in (".yml", ".yaml")
        and not path.exists()
    )
    entries = _run_python(path) if path.suffix == ".py" or is_module else read_with_flaws(path)
    if not isinstance(entries, dict) or not entries:
        flawless(entries)
        raise InputError(f"{path} must map env ids to their settings.")
    version = flawless(entries.pop("format_version", FORMAT_VERSION))
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {version}; this Touchline reads {FORMAT_VERSION}. Upgrade it."
        )
    return entries


def _run_python(path: Path) -> Any:
    """A .py file, or a module by its name, is the user's own code, and defines the dict `hyperparams`."""
    try:
        names = (
            runpy.run_path(str(path)) if path.suffix == ".py" else vars(import_module(str(path)))
        )
        return dict(names["hyperparams"])
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot get the dict `hyperparams` from {path}: {error!r}") from error

"""Finds the entry that applies to an env, in the user's file or in a preset."""

import logging
import re
import runpy
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from touchline.algorithms import Record, find_algorithm
from touchline.base.errors import InputError, did_you_mean
from touchline.envs.families.protocol import Family
from touchline.settings.run_settings import RunSettings
from touchline.settings.yaml_file import Flaw, Located, flawless, read_with_flaws

logger = logging.getLogger("touchline")

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Entry:
    """One env's settings as they were written, and where they were."""

    values: dict[str, Any]
    source: str  # the file or preset, as messages name it
    key: str
    is_preset: bool = False

    def where(self, path: tuple[Any, ...]) -> str:
        """Name the file, and if it is known the line, of the setting at this path."""
        line = None
        holder = self.values
        for name in path:
            if not isinstance(holder, Located) or name not in holder:
                break
            line = holder.lines[name]
            holder = holder[name]
        if line is None:
            return f"{self.source}, entry '{self.key}'"
        return f"{self.source}, line {line}"


def find_entry(
    algo: str, env_id: str, family: Family | None, conf_file: str | Path | None, preset: str | None
) -> Entry:
    """Return the entry for an env. Faults in the other entries do not count.

    An algorithm that has no presets, and is given no file, gets an empty entry. So does the
    preset "none".
    """
    if conf_file is not None and preset is not None:
        raise InputError(
            "Give a settings file or a preset, not both. `--dry-run` prints a preset as a file."
        )
    record = find_algorithm(algo)
    if conf_file is not None:
        source = str(conf_file)
        entries = _read_entries(Path(conf_file))
    elif preset == "none" or (preset is None and record.presets is None):
        return Entry({}, f"the defaults of {algo}", "default")
    else:
        preset = preset or "default"
        source = f"the {preset} preset"
        entries = _read_entries(_preset_path(record, preset))
    key = _choose_key(entries, env_id, family, source)
    if not isinstance(flawless(entries[key]), dict):
        raise InputError(f"{source}: the entry '{key}' must hold settings, indented beneath it.")
    _check_strays(record, entries, key, source)
    if conf_file is None:
        _give_way(entries[key], record.own_defaults)
    return Entry(entries[key], source, key, is_preset=conf_file is None)


def _give_way(preset: dict[str, Any], defaults: Mapping[str, Any]) -> None:
    """Remove from a parent's preset whatever a user's subclass has chosen for itself."""
    for key, default in defaults.items():
        if isinstance(default, Mapping) and isinstance(preset.get(key), dict):
            _give_way(preset[key], default)
        else:
            preset.pop(key, None)


def sole_entry(path: Path) -> Entry:
    """Return the one entry of a run's `config.yml`."""
    entries = flawless(_read_entries(path))
    key, values = next(iter(entries.items()), ("", None))
    if len(entries) != 1 or not isinstance(values, dict):
        raise InputError(f"{path} must hold one env's settings.")
    return Entry(values, str(path), key)


def _choose_key(entries: dict[str, Any], env_id: str, family: Family | None, source: str) -> str:
    """Choose the exact id, and else the entry of the env's family, such as `atari` or `default`."""
    name = env_id.rpartition(":")[2]
    plain_id = family.plain_id(env_id) if family else None
    for key in (env_id, name, plain_id):
        if key is not None and key in entries:
            return key
    keys = [str(key) for key in entries]
    for key in keys:
        if key.casefold() == name.casefold():
            raise InputError(
                f"{source} has an entry for '{key}', but the env is '{name}'. Check the capitals."
            )
    fallback = family.entry_key(entries) if family else "default"
    if fallback not in entries:
        raise InputError(
            f"{source} has no entry for '{name}', and no '{fallback}' entry; "
            f"it has {', '.join(keys)}.{did_you_mean(name, keys)}"
        )
    return fallback


def _check_strays(record: Record, entries: dict[str, Any], used: str, source: str) -> None:
    """Refuse a setting that has lost its indent, if the entry `used` would miss it.

    Such a setting belongs to the entry above it.
    """
    classes = (RunSettings, record.policy, record.settings)
    settings = {key for kind in classes for key in kind.model_fields}
    shared = getattr(entries, "anchored", ())  # values that are there for entries to alias
    above = None
    for key, value in entries.items():
        looks_like_an_entry = isinstance(value, dict | Flaw | None) or not str(key).isidentifier()
        if looks_like_an_entry and key not in settings:
            above = key
        elif key not in shared:
            where = Entry(entries, source, key).where((key,))
            message = f"{where}: '{key}' is not an entry. Settings go indented beneath an env id."
            if above in (None, used) or _draws_on(entries, used, above, key):
                raise InputError(message)
            logger.warning("%s It has no effect on '%s'.", message, used)


def _draws_on(entries: dict[str, Any], used: str, first: str, end: str) -> bool:
    """Tell whether a merge or an alias gives the entry `used` a line from `first` up to `end`."""
    if not isinstance(entries, Located):
        return True  # in a Python file, a stray's place says nothing
    lines = entries[used].lines.values()
    return any(entries.lines[first] <= line < entries.lines[end] for line in lines)


def _preset_path(record: Record, preset: str) -> Path:
    if record.presets is None:
        raise InputError(f"{record.name} has no presets. Leave out --preset, or give --conf-file.")
    presets = {path.stem: path for path in record.presets.glob("*.yml")}
    if preset not in presets:
        names = ", ".join(sorted(presets))
        raise InputError(f"{record.name} has no preset '{preset}'. It has: {names}.")
    return presets[preset]


def _read_entries(path: Path) -> dict[str, Any]:
    entries = _run_python(path) if _is_python(path) else read_with_flaws(path)
    if not isinstance(entries, dict) or not entries:
        flawless(entries)
        raise InputError(f"{path} must map env ids to their settings.")
    version = flawless(entries.pop("format_version", FORMAT_VERSION))
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {version}; this Touchline reads {FORMAT_VERSION}. "
            "Upgrade it."
        )
    return entries


def _is_python(path: Path) -> bool:
    """Tell whether the path is a .py file, or is no file but the name of a module."""
    if path.suffix in (".py", ".yml", ".yaml"):
        return path.suffix == ".py"
    return bool(re.fullmatch(r"\w+(\.\w+)*", str(path))) and not path.exists()


def _run_python(path: Path) -> Any:
    """Run the user's own code, and return the dict `hyperparams` that it defines."""
    try:
        if path.suffix == ".py":
            return dict(runpy.run_path(str(path))["hyperparams"])
        return dict(vars(import_module(str(path)))["hyperparams"])
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot get the dict `hyperparams` from {path}: {error!r}") from error

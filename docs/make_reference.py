"""Prints reference.md, from the algorithms' records and the descriptions of their fields."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from touchline.algorithms import ALGORITHMS
from touchline.base.fields import Settings, nested_classes
from touchline.cli.option_flags import shown_default, spellings
from touchline.runs.options import RunOptions, SettingsSource
from touchline.settings.entries import Entry
from touchline.settings.resolve import ResolvedSettings, resolve, setting_fields
from touchline.settings.run_settings import SETTINGS_WITH_FLAGS, RunSettings
from touchline.studies.options import ReportOptions, TuningOptions

INTRODUCTION = """# Every setting and option

`make docs` generates this page from the classes that declare them. Settings say what a run learns,
and [go in a file](settings.md) or in `-params`. [Options](#options) say how it is carried out.
`touchline.train` takes either by name.

These are the defaults where a file or preset is silent. A blank means that the algorithm has no
such setting."""

OPTIONS = """## Options

Each is an argument of `touchline.train` and a flag of `touchline train`, `tune` and `sweep`, though
a sweep has `--seeds` for `--seed`. These settings have flags too: {flags}."""


def markdown_table(heading: list[str], rows: Iterable[list[str]]) -> str:
    """Return a table with these cells."""
    lines = [f"| {' | '.join(cells)} |" for cells in (heading, *rows)]
    lines.insert(1, "|---" * len(heading) + "|")
    return "\n".join(lines)


def meaning(kind: type[Settings], name: str) -> str:
    """Return a field's description, which it must have."""
    description = kind.model_fields[name].description
    if not description:
        raise LookupError(f"{kind.__name__}.{name} has no description")
    return description


def shown_value(settings: Settings, name: str) -> str:
    """Return a setting's value as a file would give it."""
    value: Any = getattr(settings, name)
    if type(settings).model_fields[name].is_required():
        return "required"
    if isinstance(value, Settings):
        return "below"
    if value is None:
        return "none"
    if type(value) in (int, float):
        return f"{value:g}"
    return json.dumps(value).replace('"', "")


def settings_table(columns: dict[str, list[Settings]]) -> str:
    """Return a table with a row for each key of these settings, and a column for each name."""
    values: dict[str, dict[str, str]] = defaultdict(dict)  # by key and column
    meanings: dict[str, dict[str, list[str]]] = defaultdict(dict)  # the columns, by key and text
    for column, parts in columns.items():
        for part in parts:
            for key in type(part).model_fields:
                values[key][column] = shown_value(part, key)
                meanings[key].setdefault(meaning(type(part), key), []).append(column)

    rows = []
    for key in values:
        texts = list(meanings[key])
        if len(texts) > 1:
            texts = [f"{', '.join(meanings[key][text])}: {text}" for text in texts]
        cells = [values[key].get(column, "") for column in columns]
        rows.append([f"`{key}`", *cells, "<br>".join(texts)])
    return markdown_table(["Key", *columns, "Meaning"], rows)


def options_table(*classes: type[Settings]) -> str:
    """Return a table with a row for each field of these classes."""
    rows = []
    for kind in classes:
        for name, field in kind.model_fields.items():
            flags = ", ".join(f"`{flag}`" for flag in spellings(name, field))
            rows.append([f"`{name}`", flags, shown_default(field), meaning(kind, name)])
    return markdown_table(["Option", "Flag", "Default", "Meaning"], rows)


def family_sections() -> list[str]:
    """Return the settings of each family of algorithms, and then those of its networks."""
    families: dict[str, dict[str, ResolvedSettings]] = defaultdict(dict)
    for name, record in ALGORITHMS.items():
        families[record.family or name][name] = resolve(name, Entry({"n_timesteps": 1}, "", ""), {})

    sections = []
    for family, defaults in families.items():
        top_level = {name: [each.algorithm, each.policy] for name, each in defaults.items()}
        networks = {name: [each.policy.policy_kwargs] for name, each in defaults.items()}
        sections += [f"## {family}", settings_table(top_level)]
        sections += ["In `policy_kwargs`:", settings_table(networks)]
    return sections


def nested_sections() -> list[str]:
    """Return the keys inside each other setting that is a mapping of its own, as `normalize` is."""
    classes: dict[str, dict[type[Settings], list[str]]] = defaultdict(dict)
    for name in ALGORITHMS:
        for key, field in setting_fields(name).items():
            for kind in nested_classes(field):
                classes[key].setdefault(kind, []).append(name)
    del classes["policy_kwargs"]

    sections = []
    for key, users in sorted(classes.items()):
        columns = {}
        for kind, names in users.items():
            heading = "Default" if len(users) == 1 else ", ".join(names)
            columns[heading] = [kind()]
        sections += [f"## In `{key}`", settings_table(columns)]
    return sections


def option_sections() -> list[str]:
    """Return the options of a run, those of tuning, and those of a report."""
    fields = RunSettings.model_fields
    flags = [flag for name in SETTINGS_WITH_FLAGS for flag in spellings(name, fields[name])]
    return [
        OPTIONS.format(flags=", ".join(f"`{flag}`" for flag in flags)),
        options_table(SettingsSource, RunOptions),
        "## Options of tuning",
        options_table(TuningOptions),
        "## Options of a report",
        options_table(ReportOptions),
    ]


def reference() -> str:
    """Return the whole page."""
    run = ["## The run", settings_table({"Default": [RunSettings(n_timesteps=1)]})]
    sections = [INTRODUCTION, *run, *family_sections(), *nested_sections(), *option_sections()]
    return "\n\n".join(sections)


if __name__ == "__main__":
    print(reference())

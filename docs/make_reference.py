"""Prints reference.md, from the settings classes and the comments on their fields."""

import ast
import inspect
import json
import textwrap
from typing import Any

from pydantic import BaseModel

from touchline.parts.settings.policy import NormalizeSettings
from touchline.parts.settings.replay import BufferKwargs
from touchline.settings.entries import Entry
from touchline.settings.resolve import resolve
from touchline.settings.run_settings import MonitorKwargs, RunSettings

FAMILIES = {
    "PPO, A2C and teams": ("ppo", "ppo_lstm", "a2c", "mappo", "rmappo", "ippo"),
    "Q-learning": ("dqn", "qrdqn", "pqn"),
    "Continuous control": ("sac", "tqc", "td3", "ddpg"),
}
INTRODUCTION = """# Every setting

`make docs` generates this page from the settings classes. [Settings](settings.md) describes the files and schedules.
These are the defaults where a file or preset is silent. A blank means that the algorithm has no such setting."""


def meaning(kind: type[BaseModel], name: str) -> str:
    """The comment above or beside the field, in the nearest class that has one."""
    for owner in (base for base in kind.__mro__ if name in vars(base).get("__annotations__", {})):
        lines = textwrap.dedent(inspect.getsource(owner)).splitlines()
        body = ast.parse("\n".join(lines)).body[0].body
        field = next(
            node for node in body if isinstance(node, ast.AnnAssign) and node.target.id == name
        )
        above, beside = (
            lines[field.lineno - 2].strip(),
            lines[field.end_lineno - 1].partition("  # ")[2],
        )
        if (
            text := above[2:]
            if above.startswith("# ")
            else ""
            if beside.startswith("noqa")
            else beside
        ):
            is_a_name = any(map(str.isupper, text.split()[0][1:]))
            return (text if is_a_name else text[0].lower() + text[1:]).rstrip(".")
    raise LookupError(f"{kind.__name__}.{name} has no comment")


def shown(value: Any) -> str:
    if isinstance(value, BaseModel):
        return "below"
    return (
        "none"
        if value is None
        else f"{value:g}"
        if type(value) in (int, float)
        else json.dumps(value).replace('"', "")
    )


def table(title: str, columns: dict[str, list[BaseModel]]) -> str:
    rows: dict[str, dict[str, Any]] = {}
    meanings: dict[str, dict[str, list[str]]] = {}
    for column, parts in columns.items():
        for part in parts:
            for name, field in type(part).model_fields.items():
                rows.setdefault(name, {})[column] = (
                    "required" if field.is_required() else shown(getattr(part, name))
                )
                meanings.setdefault(name, {}).setdefault(meaning(type(part), name), []).append(
                    column
                )
    lines = [
        title,
        "",
        f"| Key | {' | '.join(columns)} | Meaning |",
        "|---" * (len(columns) + 2) + "|",
    ]
    for name, values in rows.items():
        texts = [
            text if len(meanings[name]) == 1 else f"{', '.join(owners)}: {text}"
            for text, owners in meanings[name].items()
        ]
        lines.append(
            f"| `{name}` | {' | '.join(values.get(column, '') for column in columns)} | {'<br>'.join(texts)} |"
        )
    return "\n".join(lines)


def reference() -> str:
    sections = [INTRODUCTION, table("## The run", {"Default": [RunSettings(n_timesteps=1)]})]
    for family, algos in FAMILIES.items():
        defaults = {algo: resolve(algo, Entry({"n_timesteps": 1}, "", ""), {}) for algo in algos}
        sections.append(
            table(
                f"## {family}",
                {algo: [each.algorithm, each.policy] for algo, each in defaults.items()},
            )
        )
        sections.append(
            table(
                "In `policy_kwargs`:",
                {algo: [each.policy.policy_kwargs] for algo, each in defaults.items()},
            )
        )
    nested = {
        "normalize": NormalizeSettings,
        "replay_buffer_kwargs": BufferKwargs,
        "monitor_kwargs": MonitorKwargs,
    }
    sections += [table(f"## In `{name}`", {"Default": [kind()]}) for name, kind in nested.items()]
    return "\n\n".join(sections)


if __name__ == "__main__":
    print(reference())

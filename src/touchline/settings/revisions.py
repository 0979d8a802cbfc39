"""Changes to settings that are already resolved, as a sweep, a search or a warm start makes them.

Each starts from what the user gave, so that whatever follows from a changed setting follows anew.
"""

from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

from touchline.base.errors import InputError
from touchline.settings.entries import Entry
from touchline.settings.resolve import ResolvedSettings, resolve_quietly, setting_fields
from touchline.settings.short_forms import spell_out


def revised(
    algo: str, settings: ResolvedSettings, changes: dict[str, Any], source: str
) -> ResolvedSettings:
    """Return the settings as they would be had `changes` been among their overrides.

    Messages name `source` as the place of a fault.
    """
    entry = Entry(settings.given, source, algo)
    return replace(resolve_quietly(algo, entry, changes, source), origin=settings.origin)


def varied(
    algo: str, settings: ResolvedSettings, values: dict[str, Any], source: str
) -> ResolvedSettings:
    """Do what `revised` does, where a key such as `policy_kwargs.net_arch` changes one part."""
    changes: dict[str, Any] = {}

    def derived(*path: str) -> Any:
        """Return what stands at `path` after the changes so far, be it given or a default."""
        data: Any = settings.to_data()
        with suppress(InputError):  # the changes may be valid only when all are made
            data = revised(algo, settings, changes, source).to_data()
        for name in path:
            data = data.get(name) if isinstance(data, dict) else None
        return data

    def with_part(top: str, inner: list[str], value: Any) -> dict[str, Any]:
        """Return the setting `top` as it stands so far, with `value` at the path `inner`."""
        so_far = changes.get(top, settings.given.get(top))
        long_forms, _ = spell_out({top: so_far}, setting_fields(algo))
        whole = deepcopy(long_forms[top]) if isinstance(long_forms.get(top), dict) else {}
        if top == "policy_kwargs" and inner[0] == "optimizer_kwargs":
            # They are for the optimiser in use.
            whole.setdefault("optimizer_class", derived(top, "optimizer_class"))
        holder = whole
        for depth, name in enumerate(inner[:-1], start=1):
            if not isinstance(holder.get(name), dict):  # such as one list of widths for all parts
                part = derived(top, *inner[:depth])
                holder[name] = part if isinstance(part, dict) else {}
            holder = holder[name]
        holder[inner[-1]] = value
        return whole

    for key in sorted(values, key=lambda key: key.count(".")):  # each whole before its parts
        top, *inner = key.split(".")
        changes[top] = with_part(top, inner, values[key]) if inner else values[key]
    return revised(algo, settings, changes, source)

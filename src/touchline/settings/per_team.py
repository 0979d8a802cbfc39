"""The setting `per_team`, which gives a side an algorithm or settings of its own."""

from collections.abc import Callable, Mapping
from typing import Any

from touchline.algorithms import Record
from touchline.base.errors import did_you_mean
from touchline.settings.run_settings import RunSettings
from touchline.settings.short_forms import spell_out

KEY = "per_team"
ALGO = "algo"
# These say what is to be earned, so they hold under any algorithm that has them.
ABOUT_THE_TASK = ("gamma", "share_reward")


def checked_entries(value: Any, teams: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return each side's own settings. Raise a ValueError if the setting has another form."""
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise ValueError("expected sides with their settings, as in {red: {algo: ippo}}")
    entries = {}
    for side, entry in value.items():
        if not isinstance(entry, dict | None):
            raise ValueError(f"the side '{side}' needs a mapping, as in {{algo: ippo}}")
        if teams and str(side) not in teams:
            hint = did_you_mean(str(side), teams)
            raise ValueError(f"teams has no side '{side}'. It has {', '.join(teams)}.{hint}")
        entries[str(side)] = {} if entry is None else entry
    return entries


def takes_all(run: Record, side: Record) -> bool:
    """Tell whether a side starts from all of the run's settings.

    A key such as `n_steps` means one thing to PPO and another to Q-learning. So it does only if its
    algorithm has the same settings as the run's.
    """
    return (side.policy, side.settings) == (run.policy, run.settings)


def inherited(given: dict[str, Any], run: Record, side: Record, own: dict[str, Any]) -> dict:
    """Return those of the run's `given` settings that a side starts from."""
    keys = [*RunSettings.model_fields, *ABOUT_THE_TASK]
    if takes_all(run, side):
        keys = list(given)
    fields = {*RunSettings.model_fields, *side.policy.model_fields, *side.settings.model_fields}
    values = {key: given[key] for key in keys if key in given and key in fields and key != KEY}
    if isinstance(own.get("normalize"), dict) and "gamma" in own["normalize"]:
        values.pop("gamma", None)  # it would replace the normaliser's own
    return values


def admit_algorithms(values: Mapping[str, Any], admit: Callable[[Any], object]) -> None:
    """Call `admit` on each algorithm that an entry's `per_team` names by import path.

    Resolving settings imports nothing, since they may come from a stored file.
    """
    long_forms, _ = spell_out({KEY: values.get(KEY)}, {})
    entries = long_forms.get(KEY)
    for entry in entries.values() if isinstance(entries, dict) else ():
        algo = entry.get(ALGO) if isinstance(entry, dict) else None
        if isinstance(algo, str) and ":" in algo:
            admit(algo)

"""What a resume compares with its checkpoint, before it may call itself exact."""

import json
from typing import Any

from touchline.parts.hardware import choose_device
from touchline.parts.optimise.drivers.inductor import compiler_version
from touchline.runs.identity.work import NOTE, Mark, objects_of
from touchline.runs.loop import Loop
from touchline.runs.spec import RunSpec
from touchline.runs.storage.platform_facts import platform_facts


def facts_of(spec: RunSpec, loop: Loop) -> dict[str, str]:
    """Returns, by name, all that the rest of a run depends on and its state does not hold."""
    device = choose_device(spec.options.device)
    facts = platform_facts(device, spec.options.num_threads or 1, loop.pool.workers)
    if device.type == "cpu" and any(updater.compiled for updater in loop.updaters):
        facts["the compiler"] = compiler_version()
    env = spec.recipe().to_data()
    if name := env["id"] or env["factory"]:
        facts["the env"] = name
    facts["the seed"] = str(spec.options.seed)
    for key, value in spec.settings.to_data().items():
        if key != "n_timesteps":
            facts[f"the setting {key}"] = json.dumps(value, default=str)
    return facts


def changes_of_env(spec: RunSpec, notes: dict[str, Any]) -> list[str]:
    """A lambda has no name to compare, and an id may have been registered with other arguments."""
    then, now = notes.get(NOTE, {}), objects_of(spec)
    if then.get("format_version") != now["format_version"]:
        return []
    if Mark(*then.get("env", ["env"])).contradicts(Mark(*now["env"])):
        return [f"the env is not made as it was when the run began, as {then['env'][0]}"]
    return []


class DriverWatch:
    """An updater finds out only at its first update whether it can compile, so this looks on."""

    def __init__(self, loop: Loop, summary: dict[str, Any]) -> None:
        """Takes the restored loop, and the summary from before the interruption."""
        self._updaters = loop.updaters
        # A checkpoint from before the first update knows only what was planned.
        had_given_up = loop.is_compiled and summary.get("mode") == "eager"
        self._before = [
            updater.compiled and not (had_given_up and updater.count == 0)
            for updater in loop.updaters
        ]

    def changes(self) -> list[str]:
        return [
            f"the update was {_name(before)} and is {_name(updater.compiled)}"
            for updater, before in zip(self._updaters, self._before, strict=True)
            if updater.count and updater.compiled != before
        ]


def _name(compiled: bool) -> str:
    return "compiled" if compiled else "eager"

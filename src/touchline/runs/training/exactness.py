"""What a resume compares with its checkpoint, before it may call itself exact."""

import json
from contextlib import suppress
from typing import Any

from touchline.base.errors import InputError
from touchline.parts.hardware import choose_device
from touchline.parts.optimise.drivers.native import compiler_version
from touchline.runs.identity.marks import NOTE, Mark, objects_of
from touchline.runs.loop import Loop
from touchline.runs.spec import RunSpec
from touchline.runs.storage.platform_facts import differences, platform_facts
from touchline.settings.entries import Entry
from touchline.settings.resolve import resolve_quietly

_SETTING = "the setting "
# Its checkpoints do not name these. The compiler is compared only if the restored run uses one.
_FACTS_OF_THE_FIRST_RELEASE = {"the compiler": "AOTInductor", "the acting": "eager"}
_IF_MARKS_DIFFER = {
    "env": "the env is not made as it was when the run began, as {}",
    "eval_env": "the evaluation env is not made as it was when the run began, as {}",
    "sides": "the code of {}, or data that it reads, has changed since the run began",
    "players": "the files or the code of the player {} have changed since the run began",
    "algorithm": "the code of {}, or data that it reads, has changed since the run began",
}


def facts_of(spec: RunSpec, loop: Loop) -> dict[str, str]:
    """Return, by name, all that the rest of a run depends on and its state does not hold."""
    device = choose_device(spec.options.device)
    facts = platform_facts(device, spec.options.num_threads or 1, loop.pool.workers)
    facts["the acting"] = _mode(loop.acts_natively)
    is_compiled = any(updater.compiled for updater in loop.updaters)
    if loop.acts_natively or (device.type == "cpu" and is_compiled):
        facts["the compiler"] = compiler_version()
    identity = spec.identity()
    for key, fact in (("env", "the env"), ("eval_env", "the evaluation env")):
        source = identity.get(key, {})
        if name := source.get("id") or source.get("factory"):
            facts[fact] = name
    facts["the seed"] = str(spec.options.seed)
    return facts | _facts_of_settings(spec.settings.to_data())


def changes_of_facts(then: dict[str, str], spec: RunSpec, loop: Loop) -> list[str]:
    """Say how the machine and the run differ from the facts in a checkpoint."""
    then = _FACTS_OF_THE_FIRST_RELEASE | then | _with_todays_defaults(then, spec)
    reasons = differences(then, facts_of(spec, loop))
    if spec.options.device != "cpu" and spec.settings.own_encoders:
        reasons.append("on a GPU, the kernels of your own encoder may not repeat")
    return reasons


def changes_of_objects(spec: RunSpec, notes: dict[str, Any]) -> list[str]:
    """Say which envs and algorithms are not what they were, whatever their names.

    A lambda has no name to compare, an id may have been registered with other arguments, and a
    class may have been edited.
    """
    then = notes.get(NOTE, {})
    now = spec.marks or objects_of(spec)
    if then.get("format_version") != now["format_version"]:
        return []
    return [
        reason.format(Mark(*then[key]).label)
        for key, reason in _IF_MARKS_DIFFER.items()
        if key in then and key in now and Mark(*then[key]).contradicts(Mark(*now[key]))
    ]


class DriverWatch:
    """Looks out for a change of driver. An updater knows only at its first update if it compiles.

    It takes the restored loop, and the summary from before the interruption.
    """

    def __init__(self, loop: Loop, summary: dict[str, Any]) -> None:
        self._updaters = loop.updaters
        # A checkpoint from before the first update knows only what was planned.
        had_given_up = loop.is_compiled and summary.get("mode") == "eager"
        self._were_compiled = [
            updater.compiled and not (had_given_up and updater.count == 0)
            for updater in loop.updaters
        ]

    def changes(self) -> list[str]:
        """Say which updates have turned out to be driven otherwise than before."""
        return [
            f"the update was {_mode(was_compiled)} and is {_mode(updater.compiled)}"
            for updater, was_compiled in zip(self._updaters, self._were_compiled, strict=True)
            if updater.count and updater.compiled != was_compiled
        ]


def _mode(compiled: bool) -> str:
    return "compiled" if compiled else "eager"


def _facts_of_settings(settings: dict[str, Any]) -> dict[str, str]:
    return {
        _SETTING + key: json.dumps(value, default=str)
        for key, value in settings.items()
        if key != "n_timesteps"  # a resume may raise it
    }


def _with_todays_defaults(facts: dict[str, str], spec: RunSpec) -> dict[str, str]:
    """Spell out a checkpoint's settings anew, as one that it lacks then had its default."""
    settings = {
        name.removeprefix(_SETTING): json.loads(text)
        for name, text in facts.items()
        if name.startswith(_SETTING)
    }
    if not settings:  # 0.1.0 kept none in its checkpoints
        return {}
    settings["n_timesteps"] = spec.settings.run.n_timesteps
    with suppress(InputError):  # a user's algorithm may have lost a setting since
        entry = Entry(settings, "the checkpoint", spec.algo)
        return _facts_of_settings(resolve_quietly(spec.algo, entry, {}).to_data())
    return {}

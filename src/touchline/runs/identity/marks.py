"""Marks for what a run is given as Python objects, which its settings cannot hold."""

import inspect
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

from gymnasium.envs.registration import EnvSpec

from touchline.algorithms import find_algorithm
from touchline.base.errors import InputError
from touchline.base.references import import_object
from touchline.envs.recipe import EnvRecipe
from touchline.envs.registry import find_source
from touchline.interop.minari.header import digest_of
from touchline.models.competition.opponents import digests_of
from touchline.runs.identity.code import captured, globals_read
from touchline.runs.identity.fingerprint import code_fingerprint, fingerprint
from touchline.runs.observers.callback_list import RunHandle
from touchline.runs.spec import RunSpec
from touchline.settings.players import BUILTIN, RANDOM, is_function

if TYPE_CHECKING:
    from touchline.models.model import Model

FORMAT_VERSION = 1  # of `objects_of`. Another way of taking digests needs another version
NOTE = "objects"  # the key of the marks in a run's notes, and in a study's facts

# These bear on a run only through its settings, or not at all.
_DECLARATIONS = ("defaults", "presets", "search_space", "traits", "defined_in")
_LONGEST_ARGUMENTS = 60
_ENV_ID = re.compile(r"[\w.:/-]+-v\d+")
_CLASS_NAME = re.compile("[A-Z][a-z]")


class Mark(NamedTuple):
    """Stands for an object: a label for people, and a digest unless none was recorded."""

    label: str
    digest: str | None = None

    def contradicts(self, other: "Mark") -> bool:
        """Tell whether the two are known to stand for different things."""
        return None not in (self.digest, other.digest) and self.digest != other.digest


def objects_of(spec: RunSpec, callbacks: Sequence[Any] = ()) -> dict[str, Any]:
    """Return a run's marks as plain data.

    The keys `eval_env`, `algorithm`, `trained_model` and `demonstrations` are there only if the run
    has an evaluation env of its own, a user's algorithm, a model from memory, or a dataset.
    So is `sides`, if `per_team` names a user's algorithm, and `players`, if an opponent or the
    anchor is a stored model or a function.
    """
    objects = {
        "format_version": FORMAT_VERSION,
        "env": list(_env_mark(spec.recipe())),
        "callbacks": [list(_callback_mark(callback)) for callback in callbacks],
    }
    if spec.eval_env is not None:
        objects["eval_env"] = list(_env_mark(spec.recipe(eval_env=True)))
    record = find_algorithm(spec.algo)
    if not record.is_built_in:
        digest = code_fingerprint(record.algorithm, without=_DECLARATIONS)
        objects["algorithm"] = list(Mark(record.label, digest))
    own = [find_algorithm(algo) for algo in spec.algos[1:] if ":" in algo]
    if own:
        digests = [code_fingerprint(each.algorithm, without=_DECLARATIONS) for each in own]
        objects["sides"] = [", ".join(each.label for each in own), fingerprint(digests)]
    if players := [name for name in spec.settings.run.players if name not in (RANDOM, BUILTIN)]:
        objects["players"] = list(_players_mark(players))
    if spec.trained_model is not None:
        objects["trained_model"] = list(_model_mark(spec.trained_model))
    if dataset := spec.settings.run.demonstrations:
        objects["demonstrations"] = list(_dataset_mark(dataset))
    return objects


def require_same_demonstrations(spec: RunSpec, notes: dict[str, Any]) -> None:
    """Refuse to read a run's dataset again if its content is not what the run's `notes` mark."""
    dataset = spec.settings.run.demonstrations
    then = notes.get(NOTE, {}).get("demonstrations")
    if dataset and then and Mark(*then).contradicts(_dataset_mark(dataset)):
        raise InputError(
            f"The dataset {dataset} has changed since this run began. Put the earlier one back, "
            "or start a new run from this one with `touchline train -i`."
        )


def _players_mark(players: list[str]) -> Mark:
    functions = [import_object(name.replace(":", ".")) for name in filter(is_function, players)]
    digests = [*digests_of(players).values(), *(code_fingerprint(each, ()) for each in functions)]
    return Mark(", ".join(dict.fromkeys(players)), fingerprint(digests))


def _dataset_mark(dataset: str) -> Mark:
    return Mark(Path(dataset).name, digest_of(dataset))


def _callback_mark(callback: Any) -> Mark:
    return Mark(type(callback).__name__, fingerprint(callback, ignored=(RunHandle,)))


def _model_mark(model: "Model") -> Mark:
    weights = {
        group: dict(policy.state_dict()) | policy.carried
        for group, policy in model.policies.items()
    }
    return Mark(f"{model.algo} model of {model.steps} steps", fingerprint(weights))


def _env_mark(recipe: EnvRecipe) -> Mark:
    if not isinstance(recipe.source, str):
        return Mark(_label_of(recipe.source), fingerprint(recipe.source))
    registered = find_source(recipe.source, recipe.packages)
    if not isinstance(registered, EnvSpec):
        return Mark(recipe.name)
    # Any module may register any id. Its code is left out, as an id has a version for that.
    entry: Any = registered.entry_point
    if callable(entry):
        entry = getattr(entry, "__module__", None), _name_of(entry), list(_plain_arguments(entry))
    parts = (
        entry,
        sorted(registered.kwargs.items()),
        registered.max_episode_steps,
        registered.additional_wrappers,
    )
    if recipe.is_native:  # a batch draws other episodes from the same seed
        return Mark(f"{recipe.name} (native)", fingerprint((parts, "native")))
    return Mark(recipe.name, fingerprint(parts))


def _label_of(factory: Any) -> str:
    """Return a label such as `make_env(size=3)`."""
    arguments = ", ".join(dict.fromkeys(_plain_arguments(factory)))
    if len(arguments) > _LONGEST_ARGUMENTS:
        arguments = f"{arguments[:_LONGEST_ARGUMENTS]}…"
    name = _name_of(factory)
    return f"{name}({arguments})" if arguments else name


def _name_of(factory: Any) -> str:
    if isinstance(factory, partial):
        return _name_of(factory.func)
    return str(getattr(factory, "__name__", type(factory).__name__)).strip("<>")


def _plain_arguments(factory: Any) -> Iterator[str]:
    """Yield the names, text and numbers that tell a partial, lambda or closure from its like."""
    if isinstance(factory, FunctionType) and factory.__name__ == "<lambda>":
        yield from filter(_CLASS_NAME.match, factory.__code__.co_names)
    for prefix, value in _bound_values(factory):
        if isinstance(value, type | FunctionType):
            if not str(value.__module__).startswith("gymnasium"):
                yield f"{prefix}{_name_of(value)}"
        elif isinstance(value, int | float) or _is_env_id(value):
            yield f"{prefix}{value}"
        elif isinstance(value, str):  # it may be a password, and reports are passed around
            yield f"{prefix}#{fingerprint(value)[:4]}"


def _is_env_id(value: Any) -> bool:
    return isinstance(value, str) and _ENV_ID.fullmatch(value) is not None


def _bound_values(factory: Any) -> list[tuple[str, Any]]:
    """Return the values that a factory carries, each with `name=` before it if it has a name."""
    if isinstance(factory, partial):
        by_place = [("", value) for value in factory.args]
        by_name = [(f"{key}=", value) for key, value in sorted(factory.keywords.items())]
        return by_place + by_name
    if isinstance(factory, FunctionType) and "<" in factory.__qualname__:
        values = [*(factory.__defaults__ or ()), *captured(factory)]
        if factory.__name__ == "<lambda>":
            values = [*factory.__code__.co_consts, *values, *globals_read(factory).values()]
        return [("", value) for value in values]
    if isinstance(factory, MethodType):
        holder = factory.__self__
    elif inspect.isroutine(factory) or isinstance(factory, type):
        return []
    else:
        holder = factory
    attributes = getattr(holder, "__dict__", {})
    return [(f"{key}=", value) for key, value in attributes.items() if not key.startswith("_")]

"""What an override drops, as it replaces a whole setting and not only the parts that it names."""

from collections.abc import Iterator
from typing import Any

from touchline.settings.faults import Fault

_NAMED_BY_PATH = ("env_wrapper", "training_wrapper", "callback")


def dropped(
    before: dict[str, Any], after: dict[str, Any], overridden: list[str]
) -> Iterator[Fault]:
    """A remark on each overridden setting that has lost a part. Turning one off altogether is plain enough."""
    for key in overridden:
        old, new = before.get(key), after.get(key)
        if key == "eval_env_kwargs" and old is None:
            old = after.get("env_kwargs")  # which evaluation would otherwise have had
        if key in _NAMED_BY_PATH:
            old, new = _by_class(old), _by_class(new) or None
        if lost := ", ".join(_missing(old, new)):
            yield (
                (key,),
                f"this replaces the whole setting, and so drops {lost}. Repeat what should stay",
            )


def _missing(old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from (f"{key}.{inner}" for inner in _missing(value, new[key]))
            else:
                yield str(key)


def _by_class(value: Any) -> dict[str, Any]:
    """The arguments of wrappers or callbacks, by the name of each class, which has several paths."""
    found = {}
    for entry in value if isinstance(value, list | tuple) else [value] if value else []:
        for path, arguments in entry.items() if isinstance(entry, dict) else [(entry, None)]:
            found[getattr(path, "__name__", str(path)).rpartition(".")[2]] = arguments or {}
    return found

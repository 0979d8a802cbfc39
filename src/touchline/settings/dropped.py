"""What an override drops, as it replaces a whole setting and not only the parts that it names."""

from collections.abc import Iterator
from typing import Any

from touchline.base.fields import Fault
from touchline.settings import named_objects


def dropped(
    before: dict[str, Any], after: dict[str, Any], overridden: list[str]
) -> Iterator[Fault]:
    """Yield a remark on each overridden setting that has lost a part.

    A setting that is turned off altogether gets none, as that is plain enough.
    """
    for key in overridden:
        old = before.get(key)
        new = after.get(key)
        if key == "eval_env_kwargs" and old is None:
            old = after.get("env_kwargs")  # which evaluation would otherwise have had
        if key in named_objects.KEYS:
            old = _arguments_by_class(old)
            new = _arguments_by_class(new) or None
        if lost := ", ".join(_missing_keys(old, new)):
            remark = f"this replaces the whole setting, and so drops {lost}"
            yield (key,), f"{remark}. Repeat what should stay"


def _missing_keys(old: Any, new: Any) -> Iterator[str]:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return
    for key, value in old.items():
        if key in new:
            yield from (f"{key}.{inner}" for inner in _missing_keys(value, new[key]))
        else:
            yield str(key)


def _arguments_by_class(value: Any) -> dict[str, Any]:
    """Return the arguments of wrappers or callbacks by class name, as a class has several paths."""
    found = {}
    for entry in named_objects.as_list(value or None):
        pairs = entry.items() if isinstance(entry, dict) else [(entry, None)]
        for named, arguments in pairs:
            path = getattr(named, "__name__", str(named))
            found[path.rpartition(".")[2]] = arguments or {}
    return found

"""Keys that an algorithm has no setting for. Some of the Zoo's pass, if they change nothing."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from touchline.base.errors import did_you_mean
from touchline.base.fields import Fault
from touchline.settings.zoo.sb3_habits import advice_on


class _Unsupported(NamedTuple):
    harmless: tuple[Any, ...]  # the values that change nothing
    nearest: str


_SDE = "gSDE in ppo, ppo_lstm, a2c, trpo, sac, tqc and crossq"
_UNSUPPORTED = {
    "use_sde": _Unsupported((False,), f"noise_type in td3 and ddpg, or {_SDE}"),
    "sde_sample_freq": _Unsupported((-1,), _SDE),
    "use_sde_at_warmup": _Unsupported((False,), "gSDE in sac, tqc and crossq"),
    "optimize_memory_usage": _Unsupported(
        (False, True), "true or false, as replay always shares its frames"
    ),
    "vec_env_wrapper": _Unsupported(
        (None,),
        "env_wrapper, normalize or frame_stack; monitoring and checks for NaN are always on",
    ),
    "rollout_buffer_class": _Unsupported((None,), "the built-in rollout"),
    "rollout_buffer_kwargs": _Unsupported((None,), "the built-in rollout"),
}


def unknown_key_faults(algo: str, values: dict[str, Any], known: list[str]) -> Iterator[Fault]:
    """Yield a fault for each key that is not `known`, unless it can safely be left out."""
    for key, value in values.items():
        if key in known:
            continue
        if key not in _UNSUPPORTED:
            hint = advice_on(key) or did_you_mean(str(key), known)
            yield (key,), f"there is no such setting for {algo}.{hint}"
        elif value not in _UNSUPPORTED[key].harmless:
            nearest = _UNSUPPORTED[key].nearest
            yield (key,), f"this is not supported for {algo}. The nearest is {nearest}"

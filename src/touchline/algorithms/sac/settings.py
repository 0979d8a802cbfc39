"""SAC's settings, with the names and defaults of Stable-Baselines3."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from touchline.algorithms import Record, Traits
from touchline.parts.settings import (
    Count,
    Fault,
    NonNegative,
    Number,
    PolicySettings,
    SdeExplorerSettings,
    SoftPolicySettings,
    one_message,
    setting,
    unused,
)


def first_temperature(ent_coef: str) -> float:
    """Return the value from which a learned temperature starts, as in `auto_0.1`."""
    return 1.0 if ent_coef == "auto" else float(ent_coef.removeprefix("auto_"))


def _require_auto(value: Any) -> str:
    is_auto = isinstance(value, str) and value.startswith("auto")
    if not (is_auto and 0 < first_temperature(value) < math.inf):
        raise ValueError
    return str(value)


_Learned = Annotated[str, BeforeValidator(_require_auto)]
_Temperature = Annotated[
    NonNegative | _Learned, one_message("expected a number, auto, or a start as in auto_0.1")
]
_TargetEntropy = Annotated[Number | Literal["auto"], one_message("expected a number or auto")]


class SACSettings(SdeExplorerSettings):
    """The settings of SAC."""

    ent_coef: _Temperature = setting(
        "auto",
        "the temperature: a number, or with `auto` learned from 1, or with `auto_0.1` from 0.1",
    )
    target_entropy: _TargetEntropy = setting(
        "auto", "for a learned temperature; `auto` is minus the action's size"
    )
    target_update_interval: Count = setting(
        1, "updates between moves of the targets, counted within a round"
    )

    def clashes(self, policy: PolicySettings, n_envs: int) -> Iterator[Fault]:
        yield from super().clashes(policy, n_envs)
        if not isinstance(self.ent_coef, str):
            yield from unused(self, ["target_entropy"], "ent_coef: auto")

    def idle(self, policy: PolicySettings) -> Iterator[Fault]:
        yield from super().idle(policy)
        if self.gradient_steps == 1 and self.target_update_interval > 1:
            fault = "it counts within a round, as in SB3, so it needs gradient_steps above 1"
            yield ("target_update_interval",), fault


SAC = Record(
    "sac",
    "touchline.algorithms.sac.sac:SAC",
    SACSettings,
    SoftPolicySettings,
    Traits(replay=True, log_interval=4),
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
    family="Continuous control",
)
RECORDS = [SAC]

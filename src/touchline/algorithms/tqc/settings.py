"""TQC's settings, with the names and defaults of sb3-contrib."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from touchline.algorithms.sac.settings import SAC, SACSettings
from touchline.parts.settings import Fault, Integer, TruncatedPolicySettings, setting


class TQCSettings(SACSettings):
    """The settings of TQC."""

    top_quantiles_to_drop_per_net: Annotated[Integer, Field(ge=0)] = setting(
        2, "how many of each critic's the target omits"
    )

    def clashes(self, policy: Any, n_envs: int) -> Iterator[Fault]:
        yield from super().clashes(policy, n_envs)
        if self.top_quantiles_to_drop_per_net >= policy.policy_kwargs.n_quantiles:
            yield ("top_quantiles_to_drop_per_net",), "it must be less than n_quantiles"


TQC = replace(
    SAC,
    name="tqc",
    source="touchline.algorithms.tqc.tqc:TQC",
    settings=TQCSettings,
    policy=TruncatedPolicySettings,
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
)
RECORDS = [TQC]

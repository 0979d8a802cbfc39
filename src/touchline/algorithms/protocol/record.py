"""The one record that holds all that the rest of Touchline knows of an algorithm."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from touchline.parts.settings import AlgorithmSettings, Fault, PolicySettings

if TYPE_CHECKING:
    import torch
    from gymnasium import spaces

    from touchline.envs.format.step_format import Group
    from touchline.parts.experience import Policy


@dataclass(frozen=True)
class Traits:
    """What an algorithm can do, and how a run should treat it.

    Attributes:
        teams: it trains teams, and not only single agents.
        replay: it has a `ReplayBuffer`, which checkpoints then save piece by piece.
        rollouts: it has a `Rollout`, so that `on_rollout` can work.
        log_interval: the rounds between lines of the log; with replay, the episodes.
        curves_name: what the Zoo calls its TensorBoard folders, if not its name in capitals.
        for_teams: it is meant for teams, so that a Gymnasium env with Tuple spaces has an agent for
            each entry. For any other algorithm, such an env has one agent.
        offline: it learns from the run's `demonstrations` alone, and steps no env in training.
        turns: it trains on turn-based games, through `collector_for` or `replay_for`.
        exchange: what several ranks may exchange for it: its updaters' "gradients", a
            `Collector`'s "rollouts", or "either". With None, it cannot have several.
    """

    teams: bool = False
    replay: bool = False
    rollouts: bool = False
    log_interval: int = 1
    curves_name: str | None = None
    for_teams: bool = False
    offline: bool = False
    turns: bool = False
    exchange: Literal["gradients", "rollouts", "either"] | None = "gradients"

    @property
    def exchanges(self) -> tuple[str, ...]:
        """Each of the things that its ranks may exchange."""
        if self.exchange == "either":
            return ("gradients", "rollouts")
        return () if self.exchange is None else (self.exchange,)


@dataclass(frozen=True)
class Record:
    """An algorithm under one name. Making a record needs no torch.

    Attributes:
        name: what `--algo` takes, and files store.
        source: the class, or "module:Class" so that it is imported only when needed.
        settings: the class of its settings.
        policy: the class of the settings that its models keep.
        traits: what it can do.
        defaults: the settings in which this name departs from those classes' defaults.
        own_defaults: those of a user's subclass, to which the presets that it inherits give way.
        presets: a folder of settings files, of which `default.yml` is the usual one.
        search_space: what `tune` searches, as a file or as its content.
        family: the heading under which the reference lists it.
        promise: yields a fault for each setting that would make it another algorithm than its name
            says, under which its runs are filed and reported.
    """

    name: str
    source: Any
    settings: type[AlgorithmSettings]
    policy: type[PolicySettings]
    traits: Traits
    defaults: Mapping[str, Any] = field(default_factory=dict)
    own_defaults: Mapping[str, Any] = field(default_factory=dict)
    presets: Path | None = None
    search_space: Path | Mapping[str, Any] | None = None
    family: str = ""
    promise: Callable[[Any, Any], Iterator[Fault]] | None = None

    @property
    def is_built_in(self) -> bool:
        """Whether it comes with Touchline."""
        return ":" not in self.name

    @property
    def class_name(self) -> str:
        """The name of its class."""
        return (
            self.source.partition(":")[2] if isinstance(self.source, str) else self.source.__name__
        )

    @property
    def label(self) -> str:
        """Its name in folders and reports: a user's class goes without its module."""
        return label_of(self.name)

    @property
    def algorithm(self) -> Any:
        """Its class, for which torch is imported."""
        if not isinstance(self.source, str):
            return self.source
        return getattr(import_module(self.source.partition(":")[0]), self.class_name)

    def clashes(
        self, policy: PolicySettings, settings: AlgorithmSettings, n_envs: int
    ) -> Iterator[Fault]:
        """Yield a fault for settings that are each valid, but not together or under this name."""
        if self.promise is not None:
            yield from self.promise(policy, settings)
        yield from policy.clashes()
        yield from settings.clashes(policy, n_envs)

    def make_policy(
        self,
        group: "Group",
        settings: PolicySettings,
        device: "torch.device",
        state_space: "spaces.Space | None" = None,
        n_ids: int | None = None,
    ) -> "Policy":
        """Build a group's policy with this algorithm's network, and new weights."""
        from touchline.parts.experience import Policy

        return Policy(group, settings, self.algorithm.Network, device, state_space, n_ids)


def label_of(name: str) -> str:
    """Return an algorithm's name as folders and reports show it, without importing anything."""
    return re.split(r"[:.]", name)[-1]


def script_name() -> str | None:
    """Return the name under which the running script could be imported, if there is one."""
    main = sys.modules["__main__"]
    if (spec := getattr(main, "__spec__", None)) is not None:
        return str(spec.name)
    stem = Path(getattr(main, "__file__", "")).stem
    return stem if stem.isidentifier() else None

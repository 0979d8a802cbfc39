"""Who drives which groups. A party is the groups that one algorithm drives, with its settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from touchline.algorithms import find_algorithm
from touchline.algorithms.protocol.algorithm import Driven
from touchline.algorithms.protocol.plan import Plan
from touchline.algorithms.protocol.trainer import Trainer
from touchline.base import seeds
from touchline.parts.experience import Feed, Outcome, Replay
from touchline.runs.spec import Party

_THE_REST = "the other sides"  # the key of those that `per_team` does not name


def build_parties(parties: Sequence[Party], plan: Plan, feeds: Mapping[str, Feed]) -> Driven:
    """Build what the loop drives: one algorithm, or one for each party."""
    if len(parties) == 1 and parties[0].side is None:
        return _builder(parties[0], plan)(feeds)
    members = {}
    for party in parties:
        run = party.spec.settings.run
        own_plan = replace(plan, n_envs=run.n_envs, n_timesteps=run.n_timesteps)
        if party.side is not None:  # two sides of one algorithm must not draw the same numbers
            own_plan = replace(own_plan, seed=seeds.derive(plan.seed, "side", party.side))
        own_feeds = {group: feeds[group] for group in party.layout.groups}
        sides = list(party.layout.sides)
        driven = _builder(party, own_plan)(own_feeds)
        members[party.side or _THE_REST] = Member(driven, list(own_feeds), "-".join(sides))
    return EachParty(members)


def _builder(party: Party, plan: Plan) -> Callable[[Mapping[str, Feed]], Driven]:
    algorithm = find_algorithm(party.spec.algo).algorithm
    return lambda feeds: algorithm.build(party.spec.settings.algorithm, feeds, plan=plan)


@dataclass(frozen=True)
class Member:
    """What drives one party's `groups`. Its metrics are logged under `label`."""

    driven: Driven
    groups: list[str]
    label: str


class EachParty:
    """Drives all groups by giving each party its own.

    A member need not learn. One that has no updaters and is never `ready` is a fixed player.
    """

    def __init__(self, members: Mapping[str, Member]) -> None:
        self.members = members
        self._driven = [member.driven for member in members.values()]
        self.updaters = [updater for driven in self._driven for updater in driven.updaters]

    def act(self) -> None:
        for driven in self._driven:
            driven.act()

    def record(self, outcomes: Mapping[str, Outcome]) -> None:
        for member in self.members.values():
            member.driven.record({group: outcomes[group] for group in member.groups})

    @property
    def ready(self) -> bool:
        return any(driven.ready for driven in self._driven)

    def learn_and_report(self, progress: float) -> dict[str, float]:
        """Let each party that is ready learn. `train/loss` becomes `train/SIDE/loss`."""
        metrics = {}
        for member in self.members.values():
            if member.driven.ready:
                for name, value in member.driven.learn_and_report(progress).items():
                    section, _, rest = name.partition("/") if "/" in name else ("train", "", name)
                    metrics[f"{section}/{member.label}/{rest}"] = value
        return metrics

    def yet_to_learn(self) -> list[str]:
        """Return the labels of the members that should learn, and have made no update."""
        return [
            member.label
            for member in self.members.values()
            if member.driven.updaters and not any(each.count for each in member.driven.updaters)
        ]

    def replays(self) -> list[Replay]:
        return [replay for driven in self._driven for replay in driven.replays()]

    def trainers(self) -> list[Trainer]:
        return [trainer for driven in self._driven for trainer in driven.trainers()]

    def batch_sizes(self) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for driven in self._driven:
            sizes |= driven.batch_sizes()
        return sizes

    def state_dict(self) -> dict[str, Any]:
        return {name: member.driven.state_dict() for name, member in self.members.items()}

    def load_state_dict(self, state: dict[str, Any]) -> list[str]:
        lost = []
        for name, member in self.members.items():
            lost += member.driven.load_state_dict(state[name]) or []
        return list(dict.fromkeys(lost))

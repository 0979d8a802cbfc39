"""Self-play: in each episode the learner takes one side, and one of its versions the other."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from touchline.base import seeds
from touchline.envs.format.step_format import Episode, Layout
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.pool.side_view import SideView
from touchline.models.competition.model_player import Policies, PolicyActor
from touchline.models.competition.sides import (
    groups_of,
    points_by_return,
    points_of,
    return_of,
    seen_from_either,
)
from touchline.models.model import Model
from touchline.parts.ranks import Ranks
from touchline.runs.competition.contest import Contest
from touchline.runs.competition.versions import Tallies, Versions, thinned
from touchline.settings.players import SelfPlaySettings

_LATEST = -1  # in place of a version's steps
_VERSIONS_IN_A_RUN = 40  # unless `every` is set
_REMEMBERED_RETURNS = 1000


def for_both_sides(model: Model, layout: Layout) -> Model:
    """Return a model of the env's first side, with the very same weights for its second."""
    second = list(layout.sides)[1]
    policies = dict(model.policies)
    for policy, (name, group) in zip(
        model.policies.values(), groups_of(layout, second).items(), strict=True
    ):
        policies[name] = copy(policy)  # a shallow copy has the same modules
        policies[name].group = replace(
            policy.group, agents=group.agents, declared_sides=group.declared_sides
        )
    return model.with_policies(policies)


class SelfPlay(Contest):
    """Plays the learners against their latest version and a pool of past ones.

    With one of the `layouts`, one policy learns in all envs, on a side that is drawn for each
    episode. With two, each side's own policy learns in half of the envs.
    """

    def __init__(
        self,
        pool: ArrayPool,
        layouts: Sequence[Layout],
        model: Model,
        settings: SelfPlaySettings,
        n_timesteps: int,
        seed: int,
    ) -> None:
        self._settings = settings
        self._env_layout = pool.layout
        self._has_one_policy = len(layouts) == 1
        self.layout = layouts[0] if self._has_one_policy else pool.layout
        self._every = settings.every or max(n_timesteps // _VERSIONS_IN_A_RUN, 1)
        self._live = {name: model.policies[name] for name in self.layout.groups}
        self._versions = Versions(self._live)  # the pool's, and any others that are still playing
        self._pool: list[int] = []
        parts = np.split(np.arange(pool.n_envs), len(layouts))
        self._arenas = [
            _Arena(pool, own, other, envs, self._live, seeds.derive(seed, "self-play", index))
            for index, (own, other, envs) in enumerate(
                zip(layouts, reversed(layouts), parts, strict=True)
            )
        ]
        self.arrays = {
            name: arena.learner.arrays for arena in self._arenas for name in arena.learner.arrays
        }
        self._add_version(0)
        self.restart()

    def act(self) -> None:
        for arena in self._arenas:
            arena.learner.submit()
            arena.opponent.act_as(
                (self._live if steps == _LATEST else self._versions[steps], envs)
                for steps, envs in arena.envs_by_version.items()
            )

    def take_in(self, episodes: list[Episode], steps: int) -> list[Episode]:
        seen = []
        envs_in_arena = len(self._arenas[0].versions)
        for episode in episodes:
            index, env = divmod(episode.env, envs_in_arena)
            side = self._arenas[index].count(episode, env)
            seen.append(seen_from_either(episode, side, self._env_layout, self._has_one_policy))
        if steps // self._every > self._pool[-1] // self._every:
            self._add_version(steps)
        for arena in self._arenas:
            arena.opponent.take_in()
            arena.learner.copy_outcomes()
            arena.draw(np.flatnonzero(arena.learner.arrays.ended), self._settings)
            arena.learner.copy_observations()
        if len(self._versions) > len(self._pool):
            playing = (steps for arena in self._arenas for steps in arena.envs_by_version)
            self._versions.keep_only([*self._pool, *playing])
        return seen

    def restart(self) -> None:
        for arena in self._arenas:
            arena.opponent.restart()
            arena.draw(np.arange(len(arena.versions)), self._settings)
            arena.learner.copy_observations()

    def describe(self) -> str:
        sides = " and ".join(self._env_layout.sides)
        who = f"one policy plays {sides}" if self._has_one_policy else f"{sides} have a policy each"
        return f"self-play: {who}; a version joins the pool every {self._every:,} steps"

    def metrics(self) -> dict[str, float]:
        metrics: dict[str, float] = {"self_play/pool_size": len(self._pool)}
        for arena in self._arenas:
            whose = "" if self._has_one_policy else f"/{arena.sides[0]}"
            metrics[f"self_play/lowest_score{whose}"] = float(arena.tallies.scores.min())
        return metrics

    def state_dict(self) -> dict[str, Any]:
        return {
            "pool": self._pool,
            "versions": self._versions.state_dict(),
            "arenas": [arena.state_dict() for arena in self._arenas],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._pool = list(state["pool"])
        self._versions.load_state_dict(state["versions"])
        for arena, saved in zip(self._arenas, state["arenas"], strict=True):
            arena.load_state_dict(saved)

    def take_over(self, state: dict[str, Any]) -> None:
        self._pool = list(state["pool"])
        self._versions.load_state_dict(state["versions"])
        for arena, saved in zip(self._arenas, state["arenas"], strict=True):
            arena.tallies.load_state_dict(saved["tallies"])

    def share(self, ranks: Ranks) -> None:
        for arena in self._arenas if ranks.count > 1 else ():
            arena.tallies.average(ranks)

    def _add_version(self, steps: int) -> None:
        self._versions.add(steps)
        self._pool = thinned([*self._pool, steps], self._settings.pool_size)
        for arena in self._arenas:
            arena.tallies.follow(self._pool)


class _Arena:
    """The envs in which the policies of `own` learn against versions of those of `other`.

    Attributes:
        sides: the env's sides that the learner may take.
        seated: [env], the index in `sides` of the one that it has in this episode.
        versions: [env], the steps of its opponent in this episode.
        envs_by_version: the same, as the envs that each version plays in.
    """

    def __init__(
        self,
        pool: ArrayPool,
        own: Layout,
        other: Layout,
        envs: np.ndarray,
        live: Policies,
        seed: int,
    ) -> None:
        all_sides = pool.layout.sides
        self.sides = list(all_sides) if own is other else list(own.sides)
        opposite = dict(zip(all_sides, reversed(all_sides), strict=True))

        def seatings(layout: Layout, sides: Sequence[str]) -> list[dict[str, str]]:
            (agents,) = layout.sides.values()
            return [dict(zip(agents, all_sides[side], strict=True)) for side in sides]

        self.learner = SideView(pool.arrays, own, seatings(own, self.sides), envs)
        facing = seatings(other, [opposite[side] for side in self.sides])
        view = SideView(pool.arrays, Layout(other.groups, is_team=True), facing, envs)
        self._generator = np.random.default_rng(seed)
        self.opponent = PolicyActor(view, live, self._generator)
        self.tallies = Tallies()
        self.seated = np.zeros(len(envs), np.int64)
        self.versions = np.full(len(envs), _LATEST)
        self.envs_by_version: dict[int, np.ndarray] = {}
        self._usual_return = 0.0  # the learner's recent mean against the pool
        self._returns_counted = 0

    def draw(self, envs: np.ndarray, settings: SelfPlaySettings) -> None:
        """Choose the learner's side and its opponent, for envs whose episodes are just starting."""
        if not len(envs):
            return
        generator = self._generator
        self.seated[envs] = generator.integers(len(self.sides), size=len(envs))
        past = self.tallies.draw(len(envs), settings.exponent, generator)
        self.versions[envs] = np.where(generator.random(len(envs)) < settings.latest, _LATEST, past)
        self._seat()

    def count(self, episode: Episode, env: int) -> str:
        """Add an ended episode to the tallies, and return the learner's side in it."""
        side = self.sides[self.seated[env]]
        if self.versions[env] == _LATEST:
            return side
        if len(self.sides) > 1 or episode.success is not None:
            points = points_of(episode, side)
        else:
            # Unlike sides are not paid on one scale, so to win is to earn more than usual.
            earned = return_of(episode, side)
            self._returns_counted = min(self._returns_counted + 1, _REMEMBERED_RETURNS)
            self._usual_return += (earned - self._usual_return) / self._returns_counted
            points = points_by_return(earned, self._usual_return)
        self.tallies.add(int(self.versions[env]), points)
        return side

    def state_dict(self) -> dict[str, Any]:
        return {
            "seated": self.seated,
            "versions": self.versions,
            "tallies": self.tallies.state_dict(),
            "usual_return": [self._usual_return, self._returns_counted],
            "opponent": self.opponent.state_dict(),  # with the generator
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seated[:] = state["seated"]
        self.versions[:] = state["versions"]
        self.tallies.load_state_dict(state["tallies"])
        self._usual_return, self._returns_counted = state["usual_return"]
        self.opponent.load_state_dict(state["opponent"])
        self._seat()
        self.learner.copy_observations()

    def _seat(self) -> None:
        self.learner.seat(self.seated)
        self.opponent.view.seat(self.seated)
        self.envs_by_version = {
            int(steps): np.flatnonzero(self.versions == steps) for steps in np.unique(self.versions)
        }

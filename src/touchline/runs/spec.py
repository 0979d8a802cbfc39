"""All that a run is made from, and its record in the run's folder. It needs no torch."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from touchline.algorithms import find_algorithm
from touchline.base.files import write_json, write_whole
from touchline.base.processes import usable_cores
from touchline.base.references import module_of
from touchline.envs.format.sides import Sides, Teams
from touchline.envs.format.step_format import Groups, Layout, Needs
from touchline.envs.pool.array_pool import count_workers
from touchline.envs.recipe import EnvFactory, EnvRecipe
from touchline.runs.competition.layouts import learners_layouts
from touchline.runs.options import RunOptions
from touchline.runs.storage.record import CONFIG as CONFIG
from touchline.runs.storage.record import FORMAT_VERSION, RECORD
from touchline.settings.entries import Entry
from touchline.settings.players import modules_of
from touchline.settings.resolve import ResolvedSettings, resolve
from touchline.settings.revisions import revised, varied

if TYPE_CHECKING:
    from touchline.models.model import Model


@dataclass(frozen=True)
class RunSpec:
    """What a run learns, where, and how it is carried out.

    Attributes:
        algo: the name of a built-in algorithm, or of a user's that has been admitted.
        eval_env: the env of the run's evaluations, if that is not `env`.
        trained_model: a model in memory to start from. `options.trained_agent` names one on disk.
        marks: those of its objects, if these are copies from another process. Pickling changes
            the digest of a class, so they are taken from the originals.
        found_teams: the sides that were found for a contest whose `teams` declares none.
    """

    algo: str
    env: str | EnvFactory
    settings: ResolvedSettings
    options: RunOptions
    eval_env: str | EnvFactory | None = None
    trained_model: "Model | None" = None
    marks: dict[str, Any] | None = None
    found_teams: Teams | None = None

    @property
    def label(self) -> str:
        """The algorithm's short name, which folders take."""
        return find_algorithm(self.algo).label

    @property
    def modules(self) -> list[str]:
        """The modules that the run's envs, wrappers and players are imported from by name."""
        of_envs = [*self.training_recipe().modules, *self.recipe(eval_env=True).modules]
        return [*of_envs, *modules_of(self.settings.run.players)]

    @property
    def trusted(self) -> tuple[str, ...]:
        """The modules that a stored model may import: whatever this run imports anyway."""
        of_algorithms = [algo.partition(":")[0] for algo in self.algos if ":" in algo]
        of_encoders = map(module_of, self.settings.own_encoders)
        return (*self.options.trust, *self.modules, *of_algorithms, *of_encoders)

    def recipe(self, eval_env: bool = False) -> EnvRecipe:
        """Return the env that the model keeps, or with `eval_env` the one that evaluates it."""
        run = self.settings.run
        packages = self.options.gym_packages
        is_native = self.options.vec_env == "native"
        for_teams = find_algorithm(self.algo).traits.for_teams or bool(
            run.teams or run.per_team or run.has_contest
        )
        recipe = EnvRecipe(self.env, run.env_kwargs, run.wrappers, packages, is_native, for_teams)
        if eval_env and self.eval_env is not None:
            recipe = replace(recipe, source=self.eval_env, is_native=False)
        if eval_env and run.eval_env_kwargs is not None:
            recipe = replace(recipe, kwargs=run.eval_env_kwargs)
        return recipe.with_all_sides() if run.has_contest else recipe

    def training_recipe(self) -> EnvRecipe:
        """Return the env that the run learns in: the model's, inside any `training_wrapper`."""
        recipe = self.recipe()
        return replace(recipe, wrappers=recipe.wrappers + self.settings.run.training_wrappers)

    def needs(self, learning: bool) -> Needs:
        """Return what the run's policies ask of its envs, in learning or only in playing."""
        run = self.settings.run
        each = [one.policy.needs(run.action_masks, learning) for one in self.settings.with_sides]
        apart = {
            side: one.share_policy for side, one in zip(self.settings.sides, each[1:], strict=True)
        }
        teams = self.found_teams or run.teams
        if run.self_play is not None:  # it shares a policy between sides in a way of its own
            apart = dict.fromkeys(teams, each[0].share_policy) | apart
        state = next((one.state for one in each if one.state), None)
        return replace(each[0], state=state, sides=Sides(teams, apart))

    @property
    def algos(self) -> list[str]:
        """The run's algorithm, and any others that its sides have."""
        of_sides = (side.algo for side in self.settings.sides.values())
        return list(dict.fromkeys([self.algo, *of_sides]))

    def of_side(self, side: str | None) -> Self:
        """Return the spec as a side in `per_team` has it, or with None as the others do."""
        if side is None:
            return replace(self, settings=replace(self.settings, sides={}))
        algo, settings = self.settings.sides[side]
        return replace(self, algo=algo, settings=settings)

    def parties(self, layout: Layout) -> list["Party"]:
        """Divide an env's learning groups among the sides in `per_team`, and the run's algorithm.

        Where sides learn in envs of their own, as they may in self-play, each is a party.
        """
        layouts = learners_layouts(self.settings.run, layout)
        parties = [party for each in layouts for party in self._parties_in(each)]
        if len(layouts) == 1:
            return parties
        return [party.in_part_of_the_envs(len(layouts)) for party in parties]

    def _parties_in(self, layout: Layout) -> list["Party"]:
        by_side: dict[str | None, Groups] = {}
        for name, group in layout.groups.items():
            side = group.sides[0] if group.sides[0] in self.settings.sides else None
            by_side.setdefault(side, {})[name] = group
        parties = []
        for side, groups in by_side.items():
            own = self.of_side(side)
            reads_state = own.settings.policy.team.critic_input != "own"
            state_space = layout.state_space if reads_state else None
            parties.append(
                Party(side, own, replace(layout, groups=groups, state_space=state_space))
            )
        return parties

    def workers(self, n_envs: int) -> int:
        """Return the number of worker processes for a pool of `n_envs`."""
        options = self.options
        # Only a worker can be timed out or restarted.
        vec_env = "subproc" if options.guards_envs else options.vec_env
        workers = count_workers(self.recipe(), n_envs, vec_env, options.workers)
        return workers if options.workers else self.share_of_cores(workers)

    def share_of_cores(self, wanted: int) -> int:
        """Limit threads or workers to half of the cores, if learning and collecting overlap."""
        if not self.settings.learns_while_collecting:
            return wanted
        return min(wanted, max(usable_cores() // 2, 1))

    def with_settings(self, changes: dict[str, Any], source: str) -> Self:
        """Return the spec with other settings. Messages name `source` as the place of a fault."""
        return replace(self, settings=revised(self.algo, self.settings, changes, source))

    def with_values(self, values: dict[str, Any], source: str) -> Self:
        """Do as `with_settings`, where a key such as `policy_kwargs.net_arch` names one part."""
        return replace(self, settings=varied(self.algo, self.settings, values, source))

    def with_options(self, **changes: Any) -> Self:
        """Return the spec with other options."""
        return replace(self, options=RunOptions.checked(self.options.model_dump() | changes))

    def identity(self) -> dict[str, Any]:
        """Return the plain facts of which, with the settings and marks, an `Identity` is made."""
        start = self.options.trained_agent
        facts = {
            "algo": self.algo,
            "env": _source_of(self.recipe()),
            "seed": self.options.seed,
            "trained_agent": None if start is None else str(start.resolve()),
        }
        if self.eval_env is not None:
            facts["eval_env"] = _source_of(self.recipe(eval_env=True))
        return facts


@dataclass(frozen=True)
class Party:
    """The groups that one algorithm drives.

    Attributes:
        side: the side in `per_team` that they are, or None for all the sides that it leaves out.
        spec: the run's, with the party's algorithm and settings.
        layout: the env's, with only these groups, and without a state that they do not read.
    """

    side: str | None
    spec: RunSpec
    layout: Layout

    def in_part_of_the_envs(self, parts: int) -> "Party":
        """Return a party of one side, with its share of the run's envs and steps."""
        run = self.spec.settings.run
        share = {"n_envs": run.n_envs // parts, "n_timesteps": -(-run.n_timesteps // parts)}
        settings = replace(self.spec.settings, run=run.model_copy(update=share))
        (side,) = self.layout.sides
        return Party(side, replace(self.spec, settings=settings), self.layout)


def write_record(spec: RunSpec, folder: Path, notes: dict[str, Any]) -> None:
    """Write `run.json` and `config.yml`. `notes` are what the run itself wants remembered."""
    write_whole(folder / CONFIG, spec.settings.to_yaml(spec.recipe().name).encode())
    not_recorded = {"seed", "trained_agent", "trust", "log_folder"}  # the first two are facts
    record = {
        "format_version": FORMAT_VERSION,
        **spec.identity(),
        "settings": spec.settings.to_data(),
        "origin": spec.settings.origin,
        "options": spec.options.model_dump(mode="json", exclude=not_recorded),
        "notes": notes,
    }
    write_json(folder / RECORD, record)


def settings_in(folder: Path, record: dict[str, Any]) -> ResolvedSettings:
    """Return a record's settings. Those that are newer than the record take their defaults."""
    entry = Entry(record["settings"], str(folder / RECORD), record["algo"])
    return replace(resolve(record["algo"], entry, {}), origin=record["origin"])


def _source_of(recipe: EnvRecipe) -> dict[str, str | None]:
    data = recipe.to_data()
    return {"id": data["id"], "factory": data["factory"]}

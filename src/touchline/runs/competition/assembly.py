"""Gives a run with `opponents` or `self_play` its sides, its players and its contest."""

from dataclasses import replace

from touchline.base import seeds
from touchline.base.errors import InputError
from touchline.envs.format.step_format import Needs
from touchline.envs.pool.array_pool import ArrayPool
from touchline.interop.env_choice import layout_of
from touchline.models.competition.games import opponents_of
from touchline.models.competition.opponents import Opponents, digests_of
from touchline.models.competition.sides import find_teams
from touchline.models.model import Model
from touchline.parts.ranks import current_ranks
from touchline.runs.competition.contest import Contest, FixedOpponents
from touchline.runs.competition.layouts import learners_layouts
from touchline.runs.competition.self_play import SelfPlay, for_both_sides
from touchline.runs.spec import RunSpec


def with_teams_found(spec: RunSpec) -> RunSpec:
    """Return the spec with a contest's sides. Unless `teams` has them, one env is made to look."""
    run = spec.settings.run
    if run.teams or not run.has_contest:
        return spec
    with seeds.borrowing_globals(0):
        layout = layout_of(spec.training_recipe(), Needs(run.action_masks, allows_absence=True))
    subject = "opponents" if run.opponents else "self_play"
    return replace(spec, found_teams=find_teams(layout, run.opponents, subject))


def join_contest(spec: RunSpec, pool: ArrayPool, model: Model) -> tuple[Model, Contest | None]:
    """Return the model of the learning groups as it is to be stored, and the contest, if any."""
    run = spec.settings.run
    if not run.has_contest:
        return model, None
    layouts = learners_layouts(run, pool.layout)
    ranks = current_ranks()
    seed = seeds.for_rank(spec.options.seed, ranks.rank)
    if pool.n_envs % len(layouts):
        raise InputError(
            "In self-play each side learns in half of a rank's envs, so n_envs must be a multiple "
            f"of {2 * ranks.count}."
        )
    if run.self_play is None:
        digests = digests_of(run.opponents.values())
        model.opponents = Opponents(dict(run.opponents), digests, spec.trusted)
        return model, FixedOpponents(pool, layouts[0], opponents_of(model), seed)
    if len(layouts) == 1:
        model = for_both_sides(model, pool.layout)
    model.joined_agents = ()  # each side's critic has its own
    model.is_from_self_play = True
    return model, SelfPlay(pool, layouts, model, run.self_play, run.n_timesteps, seed)

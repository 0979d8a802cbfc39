"""What the learners of a contest see of its env. It needs no torch."""

from touchline.base.errors import InputError
from touchline.envs.format.step_format import Layout
from touchline.envs.pool.side_view import only
from touchline.models.competition.sides import are_alike, groups_of, require_sides, two_sides
from touchline.settings.run_settings import RunSettings


def learners_layouts(run: RunSettings, layout: Layout) -> list[Layout]:
    """Return the layout of each part of the envs in which some sides learn.

    Only self-play with a policy for each side has two parts, which take half of the envs each.
    """
    if run.opponents:
        require_sides(layout, run.opponents)
        return [only(layout, [side for side in layout.sides if side not in run.opponents])]
    if run.self_play is None:
        return [layout]
    sides = two_sides(layout, "self_play")
    if run.self_play.one_policy and not run.per_team and _can_share_a_policy(layout):
        # The env's own state is not seen from a side, so a critic could not tell whom it values.
        return [only(layout, sides[:1], hides_state=True)]
    if run.n_envs % 2:
        raise InputError(
            f"self_play: {' and '.join(sides)} have a policy each, and each learns in half of the "
            f"envs. So n_envs must be even, and it is {run.n_envs}."
        )
    return [only(layout, [side]) for side in sides]


def _can_share_a_policy(layout: Layout) -> bool:
    first, second = (
        [len(group.agents) for group in groups_of(layout, side).values()] for side in layout.sides
    )
    return first == second and are_alike(layout)

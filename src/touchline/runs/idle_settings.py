"""Finds the settings and options that a run has no use for, so that it can warn of them.

A class of settings knows which of its own are idle. Here are those that depend on the env, or on
other parts of the run.
"""

from collections.abc import Iterable, Iterator

from gymnasium import spaces

from touchline.algorithms import find_algorithm
from touchline.base.fields import Fault
from touchline.envs.format.spaces import Leaves
from touchline.envs.format.step_format import Layout
from touchline.parts.settings.learning import unused
from touchline.parts.settings.policy import TeamSettings
from touchline.runs.spec import Party, RunSpec
from touchline.settings import per_team

_NETWORK_KEYS_FOR_BOXES = ("log_std_init", "squash_output")
_WANDB_OPTIONS = ("wandb_project_name", "wandb_entity", "wandb_group", "wandb_tags")


def idle_settings(spec: RunSpec, layout: Layout) -> Iterator[Fault]:
    """Yield a fault for each setting or option that has no effect in the env of `layout`."""
    yield from spec.settings.idle()
    yield from _of_the_run(spec)
    parties = spec.parties(layout)
    yield from _reaching_no_side(spec, parties)
    for side in dict.fromkeys(party.side for party in parties):
        place = () if side is None else (per_team.KEY, side)
        own = [party for party in parties if party.side == side]
        for path, message in _in_this_env(own):
            # A preset's entry may serve envs of several kinds.
            if path[0] not in own[0].spec.settings.preset_keys:
                yield (*place, *path), message


def _of_the_run(spec: RunSpec) -> Iterator[Fault]:
    if not spec.options.track:
        yield from unused(spec.options, _WANDB_OPTIONS, "--track")
    run = spec.settings.run
    if run.self_play is None:
        return
    if run.eval_freq <= 0:
        yield from unused(run.self_play, ["anchor", "rivals", "games"], "evaluations", "self_play")
    if run.self_play.latest == 1:
        keys = ["pool_size", "every", "exponent"]
        yield from unused(run.self_play, keys, "a `latest` below 1", "self_play")


def _reaching_no_side(spec: RunSpec, parties: list[Party]) -> Iterator[Fault]:
    """Yield a fault if every side that learns has an algorithm unlike the run's."""
    record = find_algorithm(spec.algo)
    if not any(per_team.takes_all(record, find_algorithm(each.spec.algo)) for each in parties):
        shared = " and ".join(per_team.ABOUT_THE_TASK)
        message = (
            f"no side learns with {record.label}, so its settings have no effect, "
            f"but for {shared}. Give them in each side's entry"
        )
        yield (per_team.KEY,), message


def _in_this_env(parties: list[Party]) -> Iterator[Fault]:
    """Yield the faults of the settings that `parties` have in common."""
    spec = parties[0].spec
    policy = spec.settings.policy
    algorithm = spec.settings.algorithm
    groups = [group for party in parties for group in party.layout.groups.values()]
    defaults = find_algorithm(spec.algo).defaults

    def changed(settings: object, keys: Iterable[str], *place: str) -> list[tuple[str, ...]]:
        fields = getattr(type(settings), "model_fields", {})
        own = defaults.get(place[0], {}) if place else defaults
        return [
            (*place, key)
            for key in keys
            if key in fields and getattr(settings, key) != own.get(key, fields[key].default)
        ]

    if not parties[0].layout.is_team:
        for path in changed(policy, TeamSettings.model_fields):
            yield path, "it is for a team, and this env has one agent"
    elif policy.team.agent_ids and not policy.team.share_policy:
        for path in changed(policy, ["agent_ids"]):
            yield path, "it has no effect without share_policy"

    actions = [leaf for group in groups for leaf in Leaves(group.action_space).spaces.values()]
    if not any(isinstance(leaf, spaces.Box) for leaf in actions):
        paths = changed(algorithm, algorithm.for_box_actions)
        paths += changed(policy.policy_kwargs, _NETWORK_KEYS_FOR_BOXES, "policy_kwargs")
        for path in paths:
            yield path, "it has no effect without Box actions"

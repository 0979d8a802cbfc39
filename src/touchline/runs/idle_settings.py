"""Finds the settings and options that a run has no use for, so that it can warn of them.

A class of settings knows which of its own are idle. Here are those that depend on the env, or on
other parts of the run.
"""

from collections.abc import Iterable, Iterator

from gymnasium import spaces
from torch import nn

from touchline.algorithms import find_algorithm
from touchline.base.fields import Fault
from touchline.envs.format.spaces import Leaves
from touchline.envs.format.step_format import Layout
from touchline.parts.settings.learning import unused
from touchline.parts.settings.policy import TeamSettings
from touchline.runs.loop import Loop
from touchline.runs.spec import Party, RunSpec
from touchline.settings import per_team

_NETWORK_KEYS_FOR_BOXES = ("log_std_init", "squash_output")
_WANDB_OPTIONS = ("wandb_project_name", "wandb_entity", "wandb_group", "wandb_tags")


def idle_settings(spec: RunSpec, layout: Layout, loop: Loop) -> Iterator[Fault]:
    """Yield a fault for each setting or option that has no effect on `loop`, or in its env."""
    yield from spec.settings.idle()
    yield from _of_the_options(spec)
    yield from _of_self_play(spec)
    for path, message in _of_the_scores(spec):
        if path[0] not in spec.settings.preset_keys:
            yield path, message
    parties = spec.parties(layout)
    yield from _reaching_no_side(spec, parties)
    for side in dict.fromkeys(party.side for party in parties):
        place = () if side is None else (per_team.KEY, side)
        own = [party for party in parties if party.side == side]
        for path, message in (*_in_this_env(own), *_in_these_networks(own, loop)):
            # A preset's entry may serve envs of several kinds.
            if path[0] not in own[0].spec.settings.preset_keys:
                yield (*place, *path), message


def _of_the_options(spec: RunSpec) -> Iterator[Fault]:
    if not spec.options.track:
        yield from unused(spec.options, _WANDB_OPTIONS, "--track")
    if spec.options.ranks == 1:
        yield from unused(spec.options, ["exchange", "rank_timeout"], "a second rank")


def _of_the_scores(spec: RunSpec) -> Iterator[Fault]:
    run = spec.settings.run
    if run.eval_freq <= 0:
        yield from unused(run, ["eval_episodes", "n_eval_envs", "eval_env_kwargs"], "evaluations")
    if find_algorithm(spec.algo).traits.offline:
        yield from unused(run, ["stats_window_size"], "training episodes")


def _of_self_play(spec: RunSpec) -> Iterator[Fault]:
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

    if not parties[0].layout.is_team:
        for path in _changed(spec, policy, TeamSettings.model_fields):
            yield path, "it is for a team, and this env has one agent"
    elif policy.team.agent_ids and not policy.team.share_policy:
        for path in _changed(spec, policy, ["agent_ids"]):
            yield path, "it has no effect without share_policy"

    actions = [leaf for group in groups for leaf in Leaves(group.action_space).spaces.values()]
    if not any(isinstance(leaf, spaces.Box) for leaf in actions):
        paths = _changed(spec, algorithm, algorithm.for_box_actions)
        paths += _changed(spec, policy.policy_kwargs, _NETWORK_KEYS_FOR_BOXES, "policy_kwargs")
        for path in paths:
            yield path, "it has no effect without Box actions"


def _in_these_networks(parties: list[Party], loop: Loop) -> Iterator[Fault]:
    """Yield a fault for each kind of layer that the settings ask for, and no network has."""
    spec = parties[0].spec
    policies = [loop.model.policies[name] for party in parties for name in party.layout.groups]
    networks: list[nn.Module] = [policy.network for policy in policies]
    # A user's network may apply them as functions.
    if not all(type(network).__module__.startswith("touchline.") for network in networks):
        return
    # Critics that serve a whole team belong to no policy.
    networks += [each for trainer in loop.algorithm.trainers() for each in trainer.held_modules()]
    layers = [layer for network in networks for layer in network.modules()]
    kwargs = spec.settings.policy.policy_kwargs
    for path in _changed(spec, kwargs, ["activation_fn", "layer_norm"], "policy_kwargs"):
        value = getattr(kwargs, path[-1])
        kind = nn.LayerNorm if path[-1] == "layer_norm" else getattr(nn, value)
        if value and not any(isinstance(layer, kind) for layer in layers):
            yield path, "it has no effect without hidden layers in net_arch"


def _changed(
    spec: RunSpec, settings: object, keys: Iterable[str], *place: str
) -> list[tuple[str, ...]]:
    """Return the paths of those `keys` that `settings` has, and not at the algorithm's default."""
    defaults = find_algorithm(spec.algo).defaults
    own = defaults.get(place[0], {}) if place else defaults
    fields = getattr(type(settings), "model_fields", {})
    return [
        (*place, key)
        for key in keys
        if key in fields and getattr(settings, key) != own.get(key, fields[key].default)
    ]

"""Moves a team's shared policies to a team of another size."""

import logging
from dataclasses import replace

import torch

from touchline.algorithms import find_algorithm
from touchline.envs.format.sides import role_of
from touchline.envs.format.step_format import Group, Layout
from touchline.interop import fit
from touchline.models.model import Model
from touchline.parts.experience.policy import Policy
from touchline.parts.networks.view import Tensors

_CRITICS_STATISTICS = ("state_pipeline.", "value_scale.")

logger = logging.getLogger("touchline")


def sources_of(model: Model, layout: Layout, lead: str = fit.USUAL_LEAD) -> dict[str, str]:
    """Name, for each of an env's groups, the model's policy that can act for it, or refuse.

    `lead` begins the error.
    """
    differences = model.differences(layout)
    if not differences and layout.groups.keys() <= model.policies.keys():
        return {name: name for name in layout.groups}
    sources = {name: _source_of(model, group) for name, group in layout.groups.items()}
    found = {name: source for name, source in sources.items() if source is not None}
    is_team = layout.is_team and model.agents is not None
    # An agent that has a policy of its own was trained to its place in just that team.
    own = [name for name, policy in model.policies.items() if not _is_shared(policy)]
    if not is_team or len(found) < len(sources) or not set(own) <= set(found.values()):
        unplayed = f"sides: the model did not play {', '.join(model.opponents.names)}"
        fit.refuse(differences or [unplayed], lead)
    return found


def fitted_to(
    model: Model, layout: Layout, lead: str = fit.USUAL_LEAD, is_quiet: bool = False
) -> Model:
    """Return the model if it is for this env's agents, and else a copy that acts for them.

    Each agent of the copy acts as one of the model's would. A central critic stays as it is, and
    so cannot value another team's state.
    """
    layout = model.part_of(layout)
    sources = sources_of(model, layout, lead)
    if not model.differences(layout):
        return model
    policies = {}
    for name, source in sources.items():
        earlier = model.policies[source]
        policies[name] = _resized(earlier, model.algo_of(source), layout.groups[name], lead)
        if not is_quiet:
            _warn_of_repeated_ids(name, policies[name])
    return model.with_policies(policies)


def moved_weights(earlier: Policy, policy: Policy, name: str) -> Tensors:
    """Return the tensors with which a new `policy` starts from an `earlier` one, of this `name`.

    A critic that does not fit keeps its new weights, with a warning.
    """
    stored = earlier.state_dict()
    built = policy.state_dict()
    then = earlier.network.team
    now = policy.network.team
    if then.n_ids != now.n_ids:
        logger.warning(
            "%s knows %d agent ids, and this team has %d. Any new ids start as copies of those.",
            name,
            then.n_ids,
            now.n_ids,
        )
        stored = _with_other_ids(stored, built, then.n_ids, now.n_ids)

    old_critic = _critics_part(earlier, stored)
    new_critic = _critics_part(policy, built)
    differences = _in_states(earlier, policy)
    if then.size != now.size:
        differences += fit.in_weights(old_critic, new_critic)
    if not (differences and old_critic):
        return stored
    logger.warning("The critic of %s does not fit (%s), so it starts afresh.", name, differences[0])
    return {key: tensor for key, tensor in stored.items() if key not in old_critic} | new_critic


def _critics_part(policy: Policy, tensors: Tensors) -> Tensors:
    """Return those of a policy's tensors that only its critic uses."""
    weights = set(map(id, policy.network.critic_weights()))
    names = {name for name, weight in policy.named_parameters() if id(weight) in weights}
    return {
        name: tensor
        for name, tensor in tensors.items()
        if name in names or name.startswith(_CRITICS_STATISTICS)
    }


def _in_states(earlier: Policy, policy: Policy) -> list[str]:
    """Say how the global states that two critics read differ."""
    if earlier.state_space is None or policy.state_space is None:
        return []
    states = earlier.state_space, policy.state_space
    differences = [*fit.in_observations(*states), *fit.in_order(*states)]
    return [f"the global state's {difference}" for difference in differences]


def _with_other_ids(stored: Tensors, built: Tensors, earlier_ids: int, ids: int) -> Tensors:
    """Fit the layers that read one-hot ids, which are their last inputs, to another number of ids.

    New ids take the weights of the earlier ones in turn. If there were none, they start at no
    effect.
    """
    fitted = dict(stored)
    for name, tensor in stored.items():
        if name not in built or tensor.ndim == 0 or tensor.shape == built[name].shape:
            continue
        width = tensor.shape[-1] - earlier_ids
        if width < 0 or built[name].shape != (*tensor.shape[:-1], width + ids):
            continue
        for_ids = built[name][..., width:].cpu()
        if earlier_ids:
            for_ids = tensor[..., width + torch.arange(ids) % earlier_ids].cpu()
        elif tensor.ndim > 1:  # a vector is LayerNorm's, whose first values have no effect
            for_ids = torch.zeros_like(for_ids)
        fitted[name] = torch.cat([tensor[..., :width].cpu(), for_ids], -1)
    return fitted


def _source_of(model: Model, group: Group) -> str | None:
    """Find the policy that fits the group's spaces, and has acted for each agent or its like."""
    known = set(model.agents or ())
    for name, policy in model.policies.items():
        if any(fit.in_groups(policy.group, group)):
            continue
        if all(
            agent in policy.group.agents if agent in known else _takes(model, policy, agent, side)
            for agent, side in zip(group.agents, group.sides, strict=True)
        ):
            return name
    return None


def _takes(model: Model, policy: Policy, agent: str, side: str) -> bool:
    """Say whether a new agent would have shared this policy, had it been there in training."""
    group = policy.group
    if policy.settings.team.share_policy == "all":
        apart = model.needs.sides.apart
        return side in group.sides or not (side in apart or group.sides[0] in apart)
    is_alike = (role_of(agent), side) == (role_of(group.agents[0]), group.sides[0])
    return _is_shared(policy) and is_alike


def _is_shared(policy: Policy) -> bool:
    return bool(policy.settings.team.share_policy)


def _resized(earlier: Policy, algo: str, group: Group, lead: str) -> Policy:
    """Build a policy again for other agents, with the same weights."""
    # The model's spaces stay, as their order is that of the network's inputs.
    group = replace(earlier.group, agents=group.agents, declared_sides=group.declared_sides)
    with torch.random.fork_rng(devices=[]):  # an evaluation must not disturb a run
        policy = find_algorithm(algo).make_policy(
            group, earlier.settings, earlier.device, earlier.state_space, earlier.network.team.n_ids
        )
    stored = moved_weights(earlier, policy, "this model")
    built = policy.state_dict()
    fit.refuse(fit.in_weights(stored, built), f"{lead}, whose network depends on the team's size")
    policy.load_state_dict(stored)
    policy.carried = {key: tensor.clone() for key, tensor in earlier.carried.items()}
    return policy


def _warn_of_repeated_ids(name: str, policy: Policy) -> None:
    team = policy.network.team
    if 0 < team.n_ids < team.size:
        logger.warning(
            "The policy '%s' knows %d agent ids, so its %d agents take those in turn.",
            name,
            team.n_ids,
            team.size,
        )

"""A file's header may describe a far larger network than the file holds."""

from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.base.memory_limit import in_units, require_memory
from touchline.envs.format.spaces import Leaves, choice_counts
from touchline.envs.format.step_format import Group
from touchline.parts.networks.network import Network
from touchline.parts.settings.policy import PolicySettings
from touchline.parts.sizing.footprint import FLOAT, unbuilt, weigh

# A network this small is quick to build, and comparing its weights with the file's then says more of a misfit.
_HARMLESS = 100_000_000


def require_room_for_policy(
    group: Group,
    settings: PolicySettings,
    state_space: spaces.Space | None,
    network: type[Network],
    file: str,
    stored: int,
) -> None:
    """Call it before building a stored policy. The `file` holds at most `stored` bytes of weights."""

    def require_held(weights: int) -> None:
        if weights > max(stored, _HARMLESS):
            raise InputError(
                f"{file} is damaged: it describes a network that needs at least {in_units(weights)} of memory, "
                f"and holds {in_units(stored)}."
            )

    require_memory(
        unbuilt(group, settings, state_space).view,
        f"One observation of {file}",
        "Is the file damaged?",
    )
    if (
        not settings.policy_kwargs.own_encoder
    ):  # each option of a discrete observation then has a weight
        leaves = Leaves(group.observation_space).spaces.values()
        require_held(FLOAT * sum(sum(choice_counts(leaf)) for leaf in leaves))
    weights = weigh(group, settings, state_space, network, learning=False).weights
    require_held(weights)
    require_memory(weights, f"The network of {file}", "Load it on a larger machine.")

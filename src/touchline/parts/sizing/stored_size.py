"""Refuses a file whose header describes a far larger network than the file holds, or than fits."""

from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.base.memory_limit import in_units, require_memory
from touchline.envs.format.spaces import Leaves, choice_counts
from touchline.envs.format.step_format import Group
from touchline.parts.networks.network import Network
from touchline.parts.settings.policy import PolicySettings
from touchline.parts.sizing.footprint import FLOAT, unbuilt, weigh

# A network this small is quick to build. Comparing its weights with the file's then says more.
_HARMLESS_BYTES = 100_000_000


def require_room_for_policy(
    group: Group,
    settings: PolicySettings,
    state_space: spaces.Space | None,
    network: type[Network],
    file: str,
    stored: int,
) -> None:
    """Check a stored policy before it is built. The `file` holds at most `stored` bytes of it."""
    view_bytes = unbuilt(group, settings, state_space).view
    require_memory(view_bytes, f"One observation of {file}", "Is the file damaged?")

    if not settings.policy_kwargs.own_encoder:
        # Each option of a discrete observation then has at least one weight.
        leaves = Leaves(group.observation_space).spaces.values()
        options = sum(sum(choice_counts(leaf)) for leaf in leaves)
        _require_held(FLOAT * options, file, stored)

    weight_bytes = weigh(group, settings, state_space, network, learning=False).weights
    _require_held(weight_bytes, file, stored)
    require_memory(weight_bytes, f"The network of {file}", "Load it on a larger machine.")


def _require_held(weight_bytes: int, file: str, stored: int) -> None:
    if weight_bytes > max(stored, _HARMLESS_BYTES):
        raise InputError(
            f"{file} is damaged: it describes a network that needs at least "
            f"{in_units(weight_bytes)} of memory, and holds {in_units(stored)}."
        )

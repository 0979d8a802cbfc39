"""MAT's settings, with the defaults of the official MAPPO repository."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from touchline.algorithms.mappo.settings import MAPPO
from touchline.algorithms.ppo.settings import PPOSettings
from touchline.parts.settings import (
    Activation,
    Count,
    Fault,
    NetworkKwargs,
    Number,
    PolicySettings,
    TeamSettings,
    setting,
)

# LayerNorm removes its input's mean and scale, which would leave next to nothing of fewer numbers.
FEWEST_TO_NORMALISE = 4


class TransformerKwargs(NetworkKwargs):
    """The `policy_kwargs` of MAT."""

    width: Count = setting(64, "the width of every layer")
    n_blocks: Count = setting(1, "the blocks of the encoder, and of the decoder")
    n_heads: Count = setting(1, "the heads of each attention, which must divide `width`")
    activation_fn: Activation = setting(
        "GELU", "one of torch's activations, as in `ReLU` or `nn.ELU`"
    )
    input_layer_norm: bool = setting(
        True, "LayerNorm before the first layer, if that has four inputs or more"
    )
    log_std_init: Number = setting(-1.0, "the first log deviation of Box actions")


class TransformerSettings(TeamSettings, PolicySettings):
    """The policy settings of MAT."""

    policy_kwargs: TransformerKwargs = TransformerKwargs()
    normalize_values: bool = setting(
        True, "the critic predicts returns in units of their running mean and deviation"
    )

    @property
    def team(self) -> TeamSettings:
        return self

    @property
    def scales_values(self) -> bool:
        return self.normalize_values

    def clashes(self) -> Iterator[Fault]:
        network = self.policy_kwargs
        if network.width < FEWEST_TO_NORMALISE:
            yield ("policy_kwargs", "width"), f"LayerNorm needs {FEWEST_TO_NORMALISE} or more"
        if network.width % network.n_heads:
            yield ("policy_kwargs", "n_heads"), f"it must divide the width, {network.width}"
        if not self.share_policy:
            fault = "mat is one network for the team. For one each, use --algo happo"
            yield ("share_policy",), fault
        if self.critic_input != "own":
            fault = "mat reads no state, as its encoder attends to all agents' observations"
            yield ("critic_input",), fault


class MATSettings(PPOSettings):
    """The settings of MAT."""

    def clashes(self, policy: PolicySettings, n_envs: int) -> Iterator[Fault]:
        yield from super().clashes(policy, n_envs)
        if self.learn_while_collecting:
            yield ("learn_while_collecting",), "mat learns only between rollouts"


# One optimiser trains the whole network, and one limit clips its gradient.
_UNLIKE_MAPPO = ("policy_kwargs", "critic_input", "critic_max_grad_norm")

MAT = replace(
    MAPPO,
    name="mat",
    source="touchline.algorithms.mat.mat:MAT",
    settings=MATSettings,
    policy=TransformerSettings,
    traits=replace(MAPPO.traits, turns=False),
    defaults={
        **{key: value for key, value in MAPPO.defaults.items() if key not in _UNLIKE_MAPPO},
        "share_policy": "all",
        "share_reward": "all",
    },
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
    family="HAPPO and MAT",
    promise=None,
)
RECORDS = [MAT]

"""The settings that a model keeps: all that is needed, with the spaces, to build a policy again."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator

from touchline.base.fields import (
    Count,
    Fault,
    Positive,
    Proportion,
    Settings,
    one_message,
    setting,
)
from touchline.envs.format.step_format import Needs
from touchline.parts.settings.encoders import EncoderKind, find_encoder
from touchline.parts.settings.network import NetworkKwargs

PolicyKind = Literal["MlpPolicy", "CnnPolicy", "MultiInputPolicy"]
SDE_MEANING = "state-dependent exploration (gSDE), for Box actions"


def _require_built_in(name: Any) -> Any:
    if isinstance(name, type) or (isinstance(name, str) and "." in name.strip(".")):
        raise ValueError(
            "policy classes written against SB3 are not supported. Name a built-in policy, and "
            "give it your network as policy_kwargs.features_extractor_class"
        )
    if not isinstance(name, str):
        return name
    if name.endswith("LstmPolicy"):
        raise ValueError("that is a policy of --algo ppo_lstm")
    return {kind.lower(): kind for kind in get_args(PolicyKind)}.get(name.lower(), name)


PolicyName = Annotated[PolicyKind | None, BeforeValidator(_require_built_in)]


class NormalizeSettings(Settings):
    """The options of `normalize`, which are those of SB3's VecNormalize."""

    norm_obs: bool = setting(
        True, "(x - mean) / sqrt(variance + `epsilon`) for each Box, by running statistics"
    )
    norm_reward: bool = setting(
        True, "divide rewards by the running deviation of the discounted return"
    )
    clip_obs: Positive = setting(10.0, "the limit on a normalised observation")
    clip_reward: Positive = setting(10.0, "the limit on a normalised reward")
    gamma: Proportion = setting(0.99, "for that return. The entry's own `gamma` replaces it")
    epsilon: Positive = setting(1e-8, "added to the variances")
    norm_obs_keys: list[str] | None = setting(
        None, "which entries of a Dict; nested ones as `arm.joints`. Unset, all"
    )


class TeamSettings(Settings):
    """What the agents of a team share, and what their critic sees."""

    critic_input: Literal["own", "state", "observations"] = setting(
        "own",
        "what a team's critic sees: the agent's `own` observation, the env's `state`, or all "
        "agents' `observations`",
    )
    share_policy: Annotated[bool | Literal["all"], one_message("expected true, false or all")] = (
        setting(
            True,
            "true joins agents of one role and side whose spaces match, and `all` any that match",
        )
    )
    share_reward: Annotated[
        bool | Literal["role", "team", "all"],
        one_message("expected true, false, team, role or all"),
    ] = setting(
        False,
        "agents learn from the mean reward of `all` agents, of their `team` or of their `role`. "
        "True needs there to be one side",
    )
    agent_ids: bool = setting(False, "tell agents that share a policy which one they are")


class PolicySettings(Settings):
    """The settings that shape a policy. A model's file keeps them.

    Each kind of network has a subclass. A setting that your own network reads belongs here.
    """

    policy: PolicyName = setting(
        None, "`MlpPolicy`, `CnnPolicy` or `MultiInputPolicy`. Unset, the observations choose"
    )
    policy_kwargs: NetworkKwargs = setting(NetworkKwargs(), "the network and its optimiser")
    normalize: NormalizeSettings | None = setting(
        None, "running normalisation: true, or its options"
    )
    frame_stack: Count = setting(
        1, "observations stacked after normalising, with zeros before an episode's start"
    )

    @property
    def encoder(self) -> EncoderKind:
        """The encoder that these settings choose."""
        return find_encoder(self.policy_kwargs.features_extractor_class, self.policy)

    @property
    def team(self) -> TeamSettings:
        """What a team shares. Unless a subclass offers these settings, they are the defaults."""
        return TeamSettings()

    @property
    def is_recurrent(self) -> bool:
        """Whether the network has a memory."""
        return False

    @property
    def scales_values(self) -> bool:
        """Whether the critic predicts in units of the returns' running mean and deviation."""
        return False

    @property
    def explores_by_state(self) -> bool:
        """Whether the actor explores with gSDE."""
        return False

    def needs(self, masks: bool, learning: bool) -> Needs:
        """Say what the policy asks of the envs. Only a critic that is `learning` reads a state."""
        team = self.team
        state = team.critic_input if learning and team.critic_input != "own" else None
        return Needs(masks, state, team.share_policy)

    def clashes(self) -> Iterator[Fault]:
        """Yield a fault for each setting that cannot go with another. A run is refused for it."""
        yield from ()

    def idle(self) -> Iterator[Fault]:
        """Yield a fault for each setting that has no effect. A run warns of it, and goes on."""
        yield from ()

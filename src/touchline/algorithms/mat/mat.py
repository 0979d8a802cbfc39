"""The Multi-Agent Transformer (Wen et al., 2022): PPO for a team whose agents choose in turn."""

from torch import Tensor

from touchline.algorithms import Plan
from touchline.algorithms.mat import settings as mat_settings
from touchline.algorithms.mat.transformer import Transformer
from touchline.algorithms.ppo.ppo import PPO
from touchline.parts.experience import Feed, RolloutBatch
from touchline.parts.settings import InputError


class MAT(PPO, record=mat_settings.MAT):
    """PPO's loss, with each agent's ratio and value, on a network that sees the whole team."""

    pure = True
    Network = Transformer  # type: ignore[assignment]

    def __init__(self, settings: mat_settings.MATSettings, feed: Feed, plan: Plan) -> None:
        _require_one_team(feed)
        super().__init__(settings, feed, plan)

    def outputs_and_values(self, batch: RolloutBatch) -> tuple[Tensor, Tensor]:
        """Decode all agents at once, from the actions that they took."""
        outputs, values, _ = self.network(batch.view, batch.actions)
        return outputs, values


def _require_one_team(feed: Feed) -> None:
    """Refuse a network that would lack some of a team, or that would act for its opponents too."""
    agents = set(feed.policy.group.agents)
    if not feed.reward_sharers:
        return
    if left_out := feed.reward_sharers - agents:
        raise InputError(
            f"mat needs one network for a whole team, but {', '.join(sorted(left_out))} cannot "
            f"share {feed.name}'s. If they cooperate, set share_policy: all, and give them equal "
            "spaces with env_wrapper: [supersuit.pad_observations_v0, "
            "supersuit.pad_action_space_v0], or use --algo happo. If they are opposed, set "
            "share_reward: team and share_policy: true."
        )
    if opponents := agents - feed.reward_sharers:
        raise InputError(
            f"mat would have one network for {feed.name} and for {', '.join(sorted(opponents))}, "
            "who have another reward. Set share_policy: true, for a network for each side."
        )

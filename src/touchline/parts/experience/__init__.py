"""From the envs' steps to batches: the feed, the policy, exploration, rollouts and replay."""

from touchline.parts.experience.batch import Batch
from touchline.parts.experience.demonstrations.dataset import Demonstrations
from touchline.parts.experience.demonstrations.sampler import (
    DemonstrationBatch,
    DemonstrationSampler,
)
from touchline.parts.experience.feed import Feed, Outcome
from touchline.parts.experience.normalisers import RunningMoments
from touchline.parts.experience.policy import Policy
from touchline.parts.experience.replay.base import Replay
from touchline.parts.experience.replay.buffer import ReplayBuffer
from touchline.parts.experience.replay.builder import ReplayBatch
from touchline.parts.experience.replay.explorer import Explorer
from touchline.parts.experience.replay.sequences.batch import SequenceBatch
from touchline.parts.experience.replay.sequences.sequence_replay import SequenceReplay
from touchline.parts.experience.replay.turns import replay_for
from touchline.parts.experience.rollout.collector import Collector
from touchline.parts.experience.rollout.returns import (
    discounted_returns,
    explained_variance,
    generalised_advantages,
    lambda_returns,
    masked_mean,
    standardised,
)
from touchline.parts.experience.rollout.samples import (
    RolloutBatch,
    Samples,
    chunk_shape,
    minibatches,
)
from touchline.parts.experience.rollout.steps import Rollout, Steps
from touchline.parts.experience.rollout.turns import collector_for
from touchline.parts.ranks import Ranks, current_ranks

__all__ = [
    "Batch",
    "Collector",
    "DemonstrationBatch",
    "DemonstrationSampler",
    "Demonstrations",
    "Explorer",
    "Feed",
    "Outcome",
    "Policy",
    "Ranks",
    "Replay",
    "ReplayBatch",
    "ReplayBuffer",
    "Rollout",
    "RolloutBatch",
    "RunningMoments",
    "Samples",
    "SequenceBatch",
    "SequenceReplay",
    "Steps",
    "chunk_shape",
    "collector_for",
    "current_ranks",
    "discounted_returns",
    "explained_variance",
    "generalised_advantages",
    "lambda_returns",
    "masked_mean",
    "minibatches",
    "replay_for",
    "standardised",
]

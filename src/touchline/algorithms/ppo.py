"""Proximal policy optimisation (Schulman et al., 2017), with the settings and defaults of Stable-Baselines3."""

import logging
import math
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from touchline.algorithms.protocol import Plan
from touchline.errors import InputError
from touchline.learning.actor_critic import ActorCritic
from touchline.learning.distributions import Gaussian
from touchline.learning.feed import Feed, Outcome
from touchline.learning.fields import Count, NonNegative, Number, Positive, Proportion, Settings, one_message
from touchline.learning.optimisers import make_optimiser
from touchline.learning.pipeline import Tensors
from touchline.learning.policy import Policy
from touchline.learning.returns import explained_variance, generalised_advantages, standardised
from touchline.learning.rollout import Rollout, observation_columns, observations_in
from touchline.learning.schedules import Schedule, value_at
from touchline.learning.updater import Updater, should_compile

logger = logging.getLogger("touchline")

FIGURES = ("loss", "policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "clip_fraction")

# True standardises each minibatch, as SB3 does. Where rewards are rare, "rollout" is steadier.
AdvantageScope = Annotated[bool | Literal["rollout"], one_message("expected true, false or rollout")]


class PPOSettings(Settings):
    learning_rate: Schedule = 3e-4
    n_steps: Count = 2048
    batch_size: Count = 64
    n_epochs: Count = 10
    gamma: Proportion = 0.99
    gae_lambda: Proportion = 0.95
    clip_range: Schedule = 0.2
    clip_range_vf: Schedule | None = None
    normalize_advantage: AdvantageScope = True
    ent_coef: Number = 0.0
    vf_coef: NonNegative = 0.5
    max_grad_norm: Positive = 0.5
    target_kl: Positive | None = None


def ppo_loss(settings: PPOSettings, network: ActorCritic, batch: Tensors, now: Tensors) -> tuple[Tensor, Tensor]:
    """The loss on a minibatch of columns [row, ...], and the `FIGURES`. `now` holds the schedules' values."""
    present = batch["present"]
    count = present.sum().clamp(min=1)

    def mean(rows: Tensor) -> Tensor:
        return (rows * present).sum() / count

    outputs, values = network(observations_in(batch), batch.get("action_masks"))
    log_probs, entropy = network.distribution.log_prob_and_entropy(outputs, batch["actions"])

    advantages = batch["advantages"]
    if settings.normalize_advantage is True:
        advantages = standardised(advantages, present)

    log_ratio = log_probs - batch["log_probs"]
    ratio, clip = log_ratio.exp(), now["clip_range"]
    policy_loss = -mean(torch.minimum(advantages * ratio, advantages * ratio.clamp(1 - clip, 1 + clip)))

    if settings.clip_range_vf is not None:
        values = batch["values"] + (values - batch["values"]).clamp(-now["clip_range_vf"], now["clip_range_vf"])
    value_loss = mean((values - batch["returns"]).square())

    entropy_loss = -mean(entropy)
    loss = policy_loss + settings.ent_coef * entropy_loss + settings.vf_coef * value_loss
    approx_kl, clipped = mean(ratio - 1 - log_ratio), mean((ratio - 1).abs() > clip)
    return loss, torch.stack([loss, policy_loss, value_loss, entropy_loss, approx_kl, clipped])


class PPO:
    settings_class: ClassVar[type[Settings]] = PPOSettings

    def __init__(self, settings: PPOSettings, policy: Policy, plan: Plan) -> None:
        self.settings = settings
        self.policy = policy
        self.network = network = policy.network
        self._distribution = network.distribution
        # A shared encoder's work gives the value for free. Without one, a whole rollout at once is much quicker.
        self._values_while_acting = any(True for _ in network.encoder.parameters())
        self.rollout = Rollout()
        self.generator = torch.Generator().manual_seed(plan.seed)

        rollout_size = settings.n_steps * plan.n_envs * len(policy.group.agents)
        self.batch_size = min(settings.batch_size, rollout_size)
        if settings.normalize_advantage is True and self.batch_size == 1:
            raise InputError("normalize_advantage needs a batch_size, and a rollout, of more than one step.")
        rollouts = math.ceil(plan.n_timesteps / (settings.n_steps * plan.n_envs))
        if rollouts == 1 and value_at(settings.learning_rate, 1.0) == 0:
            logger.warning("This run is one rollout long, and by its end the learning rate is 0: it learns nothing.")
        updates = rollouts * settings.n_epochs * math.ceil(rollout_size / self.batch_size)

        choices = policy.settings.policy_kwargs
        optimiser = make_optimiser(choices.optimizer_class, choices.optimizer_kwargs, network.parameters())
        compiled = should_compile(plan.compile, policy, optimiser, self.batch_size, updates)
        self.updater = Updater(network, partial(ppo_loss, settings), optimiser, settings.max_grad_norm, compiled)

    @torch.inference_mode()
    def act(self, feed: Feed) -> np.ndarray:
        inputs, distribution = self.policy.on_device(feed.observations, feed.action_masks), self._distribution
        if self._values_while_acting:
            outputs, values = self.network.forward(*inputs)
        else:
            outputs, values = self.network.action_outputs(*inputs), None
        actions = distribution.sample(outputs.cpu(), self.generator)
        seen = {"action_masks": feed.action_masks, "present": feed.present, **observation_columns(feed.observations)}
        self.rollout.add({**seen, "outputs": outputs, "values": values, "actions": actions})
        return distribution.to_env(actions)

    def record(self, outcome: Outcome) -> None:
        rewards, terminated, truncated, last_observations = outcome
        last_values = np.zeros_like(rewards)
        if last_observations is not None:
            last_values[truncated] = self._values(last_observations)
        self.rollout.add(
            {"rewards": rewards, "terminated": terminated, "truncated": truncated, "last_values": last_values}
        )

    @property
    def ready(self) -> bool:
        return self.rollout.length("rewards") == self.settings.n_steps

    def learn(self, feed: Feed, done: float) -> dict[str, float]:
        settings = self.settings
        data = self._training_data(feed)
        schedules = {name: getattr(settings, name) for name in ("learning_rate", "clip_range", "clip_range_vf")}
        scheduled = {name: value_at(schedule, done) for name, schedule in schedules.items() if schedule is not None}
        now = {name: torch.tensor(value, device=self.policy.device) for name, value in scheduled.items()}

        history = []
        with self.updater.training():
            for rows in self._minibatches(len(data["actions"])):
                if settings.target_kl is not None:
                    figures = self.updater.measure(data, rows, now)
                    if figures[FIGURES.index("approx_kl")] > 1.5 * settings.target_kl:
                        history.append(figures)
                        break
                history.append(self.updater(data, rows, now))

        report = dict(zip(FIGURES, torch.stack(history).mean(0).tolist(), strict=True))
        if not math.isfinite(report["loss"]):
            raise FloatingPointError(f"the loss is {report['loss']}")
        present = data["present"].bool()
        values, returns = (data[name][present].cpu().numpy() for name in ("values", "returns"))
        report["explained_variance"] = explained_variance(values, returns)
        if isinstance(self._distribution, Gaussian):
            report["std"] = self._distribution.log_std.exp().mean().item()
        return {f"train/{name}": value for name, value in (report | scheduled).items()}

    def state_dict(self) -> dict[str, Any]:
        parts = {"rollout": self.rollout.state_dict(), "updater": self.updater.state_dict()}
        return {**parts, "generator": self.generator.get_state()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rollout.load_state_dict(state["rollout"])
        self.updater.load_state_dict(state["updater"])
        self.generator.set_state(state["generator"])

    @torch.no_grad()
    def _values(self, observations: Tensors) -> np.ndarray:
        return self.network(*self.policy.on_device(observations, None))[1].cpu().numpy()

    @torch.no_grad()
    def _training_data(self, feed: Feed) -> Tensors:
        """The rollout as the columns [time x row, ...] that the loss reads."""
        steps = self.rollout.take()
        rewards, terminated, truncated, last_values = (
            steps.pop(name).numpy() for name in ("rewards", "terminated", "truncated", "last_values")
        )
        if not self._values_while_acting:
            observations = {key: column.flatten(0, 1) for key, column in observations_in(steps).items()}
            steps["values"] = torch.from_numpy(self._values(observations)).view(rewards.shape)
        values = steps["values"].cpu().numpy()
        following = np.concatenate([values[1:], self._values(feed.observations)[None]])
        advantages = generalised_advantages(
            rewards,
            values,
            np.where(truncated, last_values, following),
            terminated,
            truncated,
            self.settings.gamma,
            self.settings.gae_lambda,
        )
        steps["advantages"], steps["returns"] = torch.from_numpy(advantages), torch.from_numpy(advantages + values)
        steps["present"] = steps["present"].float()
        data = {name: column.flatten(0, 1).to(self.policy.device) for name, column in steps.items()}
        if self.settings.normalize_advantage == "rollout":
            data["advantages"] = standardised(data["advantages"], data["present"])
        data["log_probs"], _ = self._distribution.log_prob_and_entropy(data.pop("outputs"), data["actions"])
        return data

    def _minibatches(self, size: int) -> Iterator[Tensor]:
        for _ in range(self.settings.n_epochs):
            yield from torch.randperm(size, generator=self.generator).to(self.policy.device).split(self.batch_size)

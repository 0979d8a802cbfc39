"""Proximal policy optimisation (Schulman et al., 2017), with the settings and defaults of Stable-Baselines3.

MAPPO and IPPO (Yu et al., 2022) are the same algorithm under other defaults.
"""

import logging
import math
from functools import partial
from typing import Annotated, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from touchline.algorithms.protocol import Plan, mean_figures
from touchline.errors import InputError
from touchline.learning.actor_critic import ActorCritic
from touchline.learning.distributions import Gaussian
from touchline.learning.feed import Feed, Outcome
from touchline.learning.fields import Count, NonNegative, Positive, Proportion, Settings, one_message
from touchline.learning.optimisers import Part
from touchline.learning.pipeline import Tensors
from touchline.learning.policy import Policy
from touchline.learning.returns import explained_variance, generalised_advantages, masked_mean, standardised
from touchline.learning.rollout import Rollout, as_samples, chunk_shape, minibatches
from touchline.learning.schedules import Schedule, Weight, value_at
from touchline.learning.state import Parts
from touchline.learning.view import View, view_in

logger = logging.getLogger("touchline")

FIGURES = ("loss", "policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "clip_fraction")
SCHEDULES = ("learning_rate", "critic_learning_rate", "clip_range", "clip_range_vf", "ent_coef")

# True standardises each minibatch, as SB3 does. Where rewards are rare, "rollout" is steadier.
AdvantageScope = Annotated[bool | Literal["rollout"], one_message("expected true, false or rollout")]


class PPOSettings(Settings):
    learning_rate: Schedule = 3e-4
    n_steps: Count = 2048
    batch_size: Count | None = 64  # None is the whole rollout
    n_epochs: Count = 10
    gamma: Proportion = 0.99
    gae_lambda: Proportion = 0.95
    clip_range: Schedule = 0.2
    clip_range_vf: Schedule | None = None
    normalize_advantage: AdvantageScope = True
    ent_coef: Weight = 0.0
    vf_coef: NonNegative = 0.5
    max_grad_norm: Positive = 0.5
    target_kl: Positive | None = None
    huber_delta: Positive | None = None
    critic_learning_rate: Schedule | None = None
    critic_max_grad_norm: Positive | None = None
    chunk_length: Count = 10


_TEAM_NETWORK = {
    "activation_fn": "ReLU",
    "layer_norm": True,
    "input_layer_norm": True,
    "share_features_extractor": False,
}
IPPO_DEFAULTS = {
    "learning_rate": 5e-4,
    "n_steps": 200,
    "batch_size": None,
    "n_epochs": 15,
    "normalize_advantage": "rollout",
    "ent_coef": 0.01,
    "vf_coef": 1.0,
    "clip_range_vf": 0.2,
    "huber_delta": 10.0,
    "normalize_values": True,
    "max_grad_norm": 10.0,
    "critic_max_grad_norm": 10.0,
    "policy_kwargs": _TEAM_NETWORK,
}
MAPPO_DEFAULTS = IPPO_DEFAULTS | {"critic_input": "state"}
RMAPPO_DEFAULTS = MAPPO_DEFAULTS | {"policy_kwargs": _TEAM_NETWORK | {"gru_hidden_size": 64}}


def ppo_loss(settings: PPOSettings, network: ActorCritic, samples: Tensors, now: Tensors) -> tuple[Tensor, Tensor]:
    """The loss on a minibatch of columns [sample, row, ...], and the `FIGURES`. `now` holds the schedules' values."""
    batch = {name: column.flatten(0, 1) for name, column in samples.items()}
    mean = partial(masked_mean, counted=batch["present"])

    outputs, values, _ = network(view_in(batch))
    log_probs, entropy = network.distribution.log_prob_and_entropy(outputs, batch["actions"])

    advantages = batch["advantages"]
    if settings.normalize_advantage is True:
        advantages = standardised(advantages, batch["present"])

    log_ratio = log_probs - batch["log_probs"]
    ratio, clip = log_ratio.exp(), now["clip_range"]
    policy_loss = -mean(torch.minimum(advantages * ratio, advantages * ratio.clamp(1 - clip, 1 + clip)))

    errors = value_errors(values, batch["values"], batch["returns"], now.get("clip_range_vf"), settings.huber_delta)
    value_loss = masked_mean(errors, batch["valued"])

    entropy_loss = -mean(entropy)
    loss = policy_loss + now["ent_coef"] * entropy_loss + settings.vf_coef * value_loss
    approx_kl, clipped = mean(ratio - 1 - log_ratio), mean((ratio - 1).abs() > clip)
    return loss, torch.stack([loss, policy_loss, value_loss, entropy_loss, approx_kl, clipped])


def value_errors(values: Tensor, old: Tensor, returns: Tensor, clip: Tensor | None, delta: float | None) -> Tensor:
    """All [row]. SB3's: the clipped value's squared error. MAPPO's: the larger Huber loss, clipped or not."""
    clipped = values if clip is None else old + (values - old).clamp(-clip, clip)
    if delta is None:
        return (clipped - returns).square()
    return torch.maximum(*(functional.huber_loss(v, returns, "none", delta) for v in (values, clipped)))


class PPO:
    def __init__(self, settings: PPOSettings, policy: Policy, feed: Feed, plan: Plan) -> None:
        assert isinstance(policy.network, ActorCritic)
        self.settings, self.policy, self._feed = settings, policy, feed
        self.network = network = policy.network
        self._distribution = network.distribution
        self._n_envs = plan.n_envs
        # A shared encoder's work gives the value for free, and a recurrent critic must keep up. Otherwise a whole
        # rollout at once is much quicker.
        self._values_while_acting = bool(network.memory_width or list(network.encoder.parameters()))
        self.rollout = Rollout()
        self._generator = np.random.default_rng(plan.seed)

        rollout_size = settings.n_steps * plan.n_envs
        self.batch_size = min(settings.batch_size or rollout_size, rollout_size)
        if settings.normalize_advantage is True and self.batch_size * network.team.size == 1:
            raise InputError("normalize_advantage needs a batch_size, and a rollout, of more than one step.")
        self._chunk_length = settings.chunk_length if network.memory_width else 1
        samples = chunk_shape(settings.n_steps, self._chunk_length)[0] * plan.n_envs
        self._samples_in_batch = math.ceil(samples * self.batch_size / rollout_size)
        rollouts = math.ceil(plan.n_timesteps / rollout_size)
        if rollouts == 1 and value_at(settings.learning_rate, 1.0) == 0:
            logger.warning("This run is one rollout long, and by its end the learning rate is 0: it learns nothing.")
        updates = rollouts * settings.n_epochs * math.ceil(samples / self._samples_in_batch)

        loss, parts = partial(ppo_loss, settings), self._parts()
        self.updaters = [
            plan.updater(policy, network, loss, parts, batch_size=self.batch_size, updates=updates, adam_eps=1e-5)
        ]
        self.state = Parts(rollout=self.rollout, updater=self.updaters[0], generator=self._generator)

    @torch.inference_mode()
    def act(self) -> None:
        feed = self._feed
        view = self.policy.on_device(feed.view)
        if self._values_while_acting:
            outputs, values, memory = self.network.forward(view)
        else:
            (outputs, memory), values = self.network.act(view), None
        actions = self._distribution.sample(outputs.cpu().numpy(), self._generator)
        counted = {"present": feed.present, "valued": feed.valued}
        self.rollout.add({**view.columns(), **counted, "outputs": outputs, "values": values, "actions": actions})
        feed.submit(self._distribution.to_env(actions), memory)

    def record(self, outcome: Outcome) -> None:
        rewards, terminated, truncated, last_envs, last_view = outcome
        last_values = np.zeros(len(rewards), np.float32)
        if last_envs is not None and last_view is not None:
            last_values.reshape(self._n_envs, -1)[last_envs] = self._values(last_view).reshape(len(last_envs), -1)
        self.rollout.add(
            {"rewards": rewards, "terminated": terminated, "truncated": truncated, "last_values": last_values}
        )

    @property
    def ready(self) -> bool:
        return self.rollout.length("rewards") == self.settings.n_steps

    def learn(self, done: float) -> dict[str, float]:
        settings = self.settings
        data, report = self._training_data()
        schedules = {name: getattr(settings, name) for name in SCHEDULES}
        scheduled = {name: value_at(schedule, done) for name, schedule in schedules.items() if schedule is not None}
        now = {name: torch.tensor(value, device=self.policy.device) for name, value in scheduled.items()}

        (updater,), history = self.updaters, []
        order = len(data["actions"]), self._samples_in_batch, settings.n_epochs, self._generator, self.policy.device
        with updater.training():
            for rows in minibatches(*order):
                if settings.target_kl is not None:
                    figures = updater.measure(data, rows, now)
                    if figures[FIGURES.index("approx_kl")] > 1.5 * settings.target_kl:
                        history.append(figures)
                        break
                history.append(updater(data, rows, now))

        report |= mean_figures(FIGURES, history)
        if isinstance(self._distribution, Gaussian):
            report["std"] = self._distribution.log_std.exp().mean().item()
        return report | scheduled

    def _parts(self) -> list[Part]:
        settings, weights = self.settings, list(self.network.parameters())
        if settings.critic_learning_rate is None and settings.critic_max_grad_norm is None:
            return [Part(weights, "learning_rate", settings.max_grad_norm)]
        critic = self.network.critic_weights()
        rate = "learning_rate" if settings.critic_learning_rate is None else "critic_learning_rate"
        return [
            Part([weight for weight in weights if weight not in set(critic)], "learning_rate", settings.max_grad_norm),
            Part(critic, rate, settings.critic_max_grad_norm or settings.max_grad_norm),
        ]

    @torch.no_grad()
    def _values(self, view: View) -> np.ndarray:
        """In the critic's own units."""
        return self.network.value(self.policy.on_device(view))[0].cpu().numpy()

    @torch.no_grad()
    def _training_data(self) -> tuple[Tensors, dict[str, float]]:
        """The rollout as the columns [sample, row, ...] that the loss reads, and how well the critic foresaw it."""
        settings, scale, steps = self.settings, self.policy.value_scale, self.rollout.take()
        rewards, terminated, truncated, last_values = (
            steps.pop(name).numpy() for name in ("rewards", "terminated", "truncated", "last_values")
        )
        if not self._values_while_acting:
            view = view_in({name: column.flatten(0, 1) for name, column in steps.items()})
            steps["values"] = torch.from_numpy(self._values(view)).view(rewards.shape)
        values, valued = steps["values"].cpu().numpy(), steps["valued"].numpy()
        following = np.where(truncated, last_values, np.concatenate([values[1:], self._values(self._feed.view)[None]]))
        if scale is not None:
            values, following = scale.to_returns(values), scale.to_returns(following)
        advantages = generalised_advantages(
            rewards, values, following, terminated, truncated, settings.gamma, settings.gae_lambda
        )
        returns = advantages + values
        report = {"explained_variance": explained_variance(values[valued], returns[valued])}
        if scale is not None:
            scale.update(returns[valued])
            returns = scale.to_predictions(returns)

        team = self.network.team
        steps["advantages"] = torch.from_numpy(advantages.repeat(team.size // team.values, 1))
        steps |= {"returns": torch.from_numpy(returns), **{name: steps[name].float() for name in ("present", "valued")}}
        if settings.normalize_advantage == "rollout":
            steps["advantages"] = standardised(steps["advantages"], steps["present"])
        steps = {name: column.to(self.policy.device) for name, column in steps.items()}
        chosen = steps.pop("outputs").flatten(0, 1), steps["actions"].flatten(0, 1)
        steps["log_probs"] = self._distribution.log_prob_and_entropy(*chosen)[0].view_as(steps["present"])
        return as_samples(steps, self._n_envs, self._chunk_length), report

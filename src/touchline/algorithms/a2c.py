"""Advantage actor-critic (Mnih et al., 2016), with the settings and defaults of Stable-Baselines3."""

import math
from functools import partial

import torch
from torch import Tensor

from touchline.algorithms.protocol import Plan, mean_figures
from touchline.base.fields import Count, Positive, Proportion
from touchline.learning.actor_critic import ActorCritic
from touchline.learning.collector import Collector, RolloutSettings
from touchline.learning.feed import Feed
from touchline.learning.optimisers import Part
from touchline.learning.pipeline import Tensors
from touchline.learning.policy import Policy, PolicySettings
from touchline.learning.returns import masked_mean
from touchline.learning.schedules import Schedule, value_at
from touchline.learning.state import Parts
from touchline.learning.updater import Coefficients
from touchline.learning.view import view_in

FIGURES = ("loss", "policy_loss", "value_loss", "entropy_loss")


class A2CSettings(RolloutSettings):
    learning_rate: Schedule = 7e-4
    n_steps: Count = 5
    gae_lambda: Proportion = 1.0
    normalize_advantage: bool = False  # standardise the advantages of each rollout
    use_rms_prop: bool = True  # RMSprop, unless `policy_kwargs` names an optimiser
    rms_prop_eps: Positive = 1e-5  # its `eps`


def with_rms_prop(policy: PolicySettings, settings: A2CSettings) -> PolicySettings:
    """The policy's settings with the optimiser that `use_rms_prop` stands for."""
    network = policy.policy_kwargs
    if not settings.use_rms_prop or "optimizer_class" in network.model_fields_set:
        return policy
    chosen = {
        "optimizer_class": "RMSprop",
        "optimizer_kwargs": {"alpha": 0.99, "eps": settings.rms_prop_eps},
    }
    return policy.model_copy(update={"policy_kwargs": network.model_copy(update=chosen)})


def a2c_loss(
    settings: A2CSettings, network: ActorCritic, samples: Tensors, now: Tensors
) -> tuple[Tensor, Tensor]:
    """The loss on a rollout's columns [sample, row, ...], and the `FIGURES`."""
    batch = {name: column.flatten(0, 1) for name, column in samples.items()}
    outputs, values, _ = network(view_in(batch))
    log_probs, entropy = network.distribution.log_prob_and_entropy(outputs, batch["actions"])
    policy_loss = -masked_mean(batch["advantages"] * log_probs, batch["present"])
    value_loss = masked_mean((values - batch["returns"]).square(), batch["valued"])
    entropy_loss = -masked_mean(entropy, batch["present"])
    loss = policy_loss + now["ent_coef"] * entropy_loss + settings.vf_coef * value_loss
    return loss, torch.stack([loss, policy_loss, value_loss, entropy_loss])


class A2C:
    def __init__(self, settings: A2CSettings, policy: Policy, feed: Feed, plan: Plan) -> None:
        assert isinstance(policy.network, ActorCritic)
        self.settings, self.policy, self.network = settings, policy, policy.network
        self.collector = Collector(settings, policy, feed, plan.n_envs, plan.seed, plan.acting)
        self.act, self.record = self.collector.act, self.collector.record
        self.batch_size = settings.n_steps * plan.n_envs

        parts = [Part(list(self.network.parameters()), "learning_rate", settings.max_grad_norm)]
        loss, updates = partial(a2c_loss, settings), math.ceil(plan.n_timesteps / self.batch_size)
        self.updaters = [
            plan.updater(
                policy,
                self.network,
                loss,
                parts,
                batch_size=self.batch_size,
                updates=updates,
                adam_eps=1e-5,
            )
        ]
        self.state = Parts(collector=self.collector, updater=self.updaters[0])

    @property
    def ready(self) -> bool:
        return self.collector.is_full

    def learn(self, done: float) -> dict[str, float]:
        settings, (updater,) = self.settings, self.updaters
        data, report = self.collector.take(settings.n_steps, settings.normalize_advantage)
        scheduled = {
            name: value_at(getattr(settings, name), done) for name in ("learning_rate", "ent_coef")
        }
        now = Coefficients(scheduled, self.policy.device)
        samples = torch.arange(
            len(data["actions"]), device=self.policy.device
        )  # held-back steps may add some
        with updater.training():
            figures = updater(data, samples, now)
        return (
            report
            | mean_figures(FIGURES, [figures])
            | self.network.distribution.figures()
            | scheduled
        )

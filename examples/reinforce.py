"""REINFORCE (Williams, 1992), made from the parts. It resumes, sweeps and exports like any other.

From a shell, in this folder: touchline train --algo reinforce:Reinforce --env CartPole-v1
"""

import torch

import touchline
from touchline import parts
from touchline.algorithms import Learner


class ReinforceSettings(parts.AlgorithmSettings):
    learning_rate: parts.Schedule = 5e-3
    n_steps: parts.Count = parts.setting(250, "steps of each env in a rollout")
    ent_coef: parts.Schedule = parts.setting(0.01, "the weight of the entropy")


class Reinforce(Learner):
    Settings = ReinforceSettings
    Network = parts.ActorCritic  # of which only the actor is used
    defaults = {"n_timesteps": 40_000, "n_envs": 4}
    search_space = {"learning_rate": {"low": 1e-4, "high": 1e-2, "log": True}}

    def __init__(self, settings, feed, plan):
        super().__init__(settings, feed, plan)
        self.rollout = parts.Rollout(feed, settings.n_steps)
        self.batch_size = settings.n_steps * plan.n_envs
        self.updater = self.make_updater(self.loss, max_grad_norm=1.0)

    @torch.no_grad()
    def act(self):
        view = self.policy.on_device(self.feed.view)
        outputs, memory = self.network.act(view)
        actions = self.network.distribution.sample(outputs.cpu().numpy(), self.generator)
        self.rollout.add(view, actions)
        self.feed.submit(self.network.distribution.to_env(actions), memory)

    def record(self, outcome):
        self.rollout.record(outcome)

    @property
    def ready(self):
        return self.rollout.is_full

    def learn(self, progress):
        steps = self.rollout.take()
        ended = steps.terminated | steps.truncated
        steps.add(returns=parts.discounted_returns(steps.rewards, ended, self.settings.gamma))
        self.updater(steps.flattened(), self.coefficients(progress))

    def loss(self, batch, coefficients):
        outputs, _ = self.network.act(batch.view)
        log_probs, entropy = self.network.distribution.log_prob_and_entropy(outputs, batch.actions)
        policy_loss = -(log_probs * parts.standardised(batch.returns)).mean()
        return policy_loss - coefficients["ent_coef"] * entropy.mean(), {"entropy": entropy.mean()}


if __name__ == "__main__":
    run = touchline.train(Reinforce, "CartPole-v1", seed=0)
    result = touchline.evaluate(run.model, episodes=10)
    print(result)
    assert result.mean_reward > 150

"""Random network distillation (Burda et al., 2019), on a task whose reward plain PPO never finds.

A predictor learns to imitate a fixed random network. Its error is large for observations that it
has seldom seen, and is paid to the agent as a bonus.
"""

import torch

import touchline
from touchline.algorithms import PPO
from touchline.parts import Count, Mlp, Positive, Schedule, setting


class RNDSettings(PPO.Settings):
    bonus_coef: Schedule = setting(0.1, "the bonus for an observation that is wholly new")
    predictor_learning_rate: Schedule = setting(3e-3, "the predictor's own rate")
    predictor_epochs: Count = setting(4, "its updates on each rollout")
    bonus_limit: Positive = setting(2.0, "the largest bonus, in units of bonus_coef")


class RND(PPO):
    Settings = RNDSettings

    def __init__(self, settings, feed, plan):
        super().__init__(settings, feed, plan)
        (size,) = self.policy.pipeline.inputs["observation"].shape
        # Attributes are saved in checkpoints, so all of these come back on a resume.
        self.target = Mlp([size, 32]).requires_grad_(False)
        self.predictor = Mlp([size, 32])
        self.predictor_updater = self.make_updater(
            self.predictor_loss, self.predictor, rate="predictor_learning_rate"
        )
        self.first_error = None

    def errors(self, observations):
        """Return the predictor's error [row] for observations [row, size]."""
        return (self.predictor(observations) - self.target(observations)).square().mean(1)

    def predictor_loss(self, batch, coefficients):
        return self.errors(batch.next_observations).mean()

    def on_rollout(self, batch):
        coefficients = self.coefficients(self.progress)
        rows = batch.flattened()
        with torch.no_grad():
            errors = self.errors(rows.next_observations).view_as(batch.rewards)
        self.first_error = self.first_error or errors.mean().item()
        novelty = (errors / self.first_error).clamp(max=self.settings.bonus_limit)
        batch.rewards += coefficients["bonus_coef"] * novelty * ~batch.terminated
        for _ in range(self.settings.predictor_epochs):
            self.predictor_updater(rows, coefficients)


if __name__ == "__main__":
    # A ledge of 24 tiles between two rows of holes. Only its far end pays.
    ledge = ["H" * 24, "S" + "F" * 22 + "G", "H" * 24]
    task = {"env_kwargs": {"desc": ledge, "is_slippery": False}, "n_timesteps": 30_000, "seed": 0}
    tuning = {"n_envs": 8, "n_steps": 32, "batch_size": 256, "n_epochs": 4, "learning_rate": 3e-3}
    scores = {}
    for algo in (PPO, RND):
        run = touchline.train(algo, "FrozenLake-v1", **task, **tuning, gamma=0.95, ent_coef=0.01)
        scores[algo.__name__] = touchline.evaluate(run.model, episodes=5).mean_reward
    print(scores)
    assert scores == {"PPO": 0, "RND": 1}

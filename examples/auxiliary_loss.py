"""PPO with an auxiliary loss: the actor's last hidden layer must also predict the next observation.

From a shell, in this folder: touchline train --algo auxiliary_loss:PredictivePPO --env CartPole-v1
"""

import torch
from torch import nn
from torch.nn import functional

import touchline
from touchline.algorithms import PPO
from touchline.parts import ActorCritic, Schedule, masked_mean, setting


class PredictiveSettings(PPO.Settings):
    prediction_coef: Schedule = setting(0.5, "the weight of the prediction's loss")


class PredictiveNetwork(ActorCritic):
    """Adds a head that reads the actor's last hidden layer and a one-hot action."""

    def __init__(self, spec):
        super().__init__(spec)
        (observation_size,) = spec.inputs["observation"].shape
        self.n_actions = int(spec.action_space.n)
        self.predictor = nn.Linear(self.actor_tower.width + self.n_actions, observation_size)

    def predict_change(self, view, actions):
        """Return the expected change of the observation [row, size], for actions [row, 1]."""
        one_hot = actions == torch.arange(self.n_actions, device=actions.device)
        return self.predictor(torch.cat([self.actor_tower.hidden(view), one_hot], 1))


class PredictivePPO(PPO):
    Settings = PredictiveSettings
    Network = PredictiveNetwork
    uses_next_observations = True

    def loss(self, batch, coefficients):
        loss, metrics = super().loss(batch, coefficients)
        predicted = self.network.predict_change(batch.view, batch.actions)
        change = batch.next_observations - batch.observations
        errors = functional.mse_loss(predicted, change, reduction="none").mean(1)
        prediction_loss = masked_mean(errors, batch.present)
        loss = loss + coefficients["prediction_coef"] * prediction_loss
        return loss, metrics | {"prediction_loss": prediction_loss}


if __name__ == "__main__":
    run = touchline.train(
        PredictivePPO, "CartPole-v1", n_timesteps=20_000, prediction_coef="lin_1", seed=0
    )
    result = touchline.evaluate(run.model, episodes=10)
    print(result)
    assert result.mean_reward > 150

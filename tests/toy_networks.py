"""Encoders as a user would write them."""

from torch import nn


class Dense(nn.Sequential):
    def __init__(self, observation_space, width=16, dropout=0.0, batch_norm=False):
        extras = [nn.Dropout(dropout)] * bool(dropout) + [nn.BatchNorm1d(width)] * batch_norm
        super().__init__(nn.Linear(observation_space.shape[0], width), *extras, nn.ReLU())


class PictureOnly(nn.Module):
    def __init__(self, observation_space):
        super().__init__()
        self.conv = nn.Conv2d(observation_space["picture"].shape[0], 4, 3)

    def forward(self, observations):
        assert 0 <= observations["picture"].min() <= observations["picture"].max() <= 1
        return self.conv(observations["picture"]).view(len(observations["picture"]), -1)

"""Recurrent PPO, which is PPO under other settings."""

from touchline.algorithms.ppo.ppo import PPO
from touchline.algorithms.ppo_lstm.settings import PPO_LSTM


class RecurrentPPO(PPO, record=PPO_LSTM):
    """PPO with an LSTM between the encoder and the hidden layers, as in sb3-contrib."""

    pure = True

"""The settings of recurrent PPO, with the defaults of sb3-contrib."""

from dataclasses import replace
from pathlib import Path

from touchline.algorithms.ppo.settings import PPO
from touchline.parts.settings import LstmSettings

PPO_LSTM = replace(
    PPO,
    name="ppo_lstm",
    source="touchline.algorithms.ppo_lstm.ppo_lstm:RecurrentPPO",
    policy=LstmSettings,
    traits=replace(PPO.traits, curves_name="RecurrentPPO"),
    defaults={"n_steps": 128, "batch_size": 128, "chunk_length": None},
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
)
RECORDS = [PPO_LSTM]

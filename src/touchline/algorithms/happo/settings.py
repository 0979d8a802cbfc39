"""HAPPO's settings, with the defaults of its authors' code, github.com/PKU-MARL/HARL."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from touchline.algorithms.mappo.settings import MAPPO
from touchline.algorithms.ppo.settings import PPOSettings
from touchline.parts.settings import Fault, PolicySettings, setting


class HAPPOSettings(PPOSettings):
    """The settings of HAPPO."""

    fixed_order: bool = setting(
        False, "agents learn in the env's order, and not in a new random one for each rollout"
    )

    def clashes(self, policy: PolicySettings, n_envs: int) -> Iterator[Fault]:
        yield from super().clashes(policy, n_envs)
        team = policy.team
        if team.share_policy:
            fault = "in happo each agent has its own actor. For a shared one, use --algo mappo"
            yield ("share_policy",), fault
        if not team.share_reward:
            fault = "happo is for a team with one reward. For a reward each, use --algo mappo"
            yield ("share_reward",), fault
        if team.critic_input == "own":
            yield ("critic_input",), "happo has one central critic. Use state or observations"
        if self.learn_while_collecting:
            yield ("learn_while_collecting",), "happo's agents learn in turn, between rollouts"

    def idle(self, policy: PolicySettings) -> Iterator[Fault]:
        yield from super().idle(policy)
        if getattr(policy.policy_kwargs, "share_features_extractor", False):
            fault = "it has no effect, as happo's one critic has its own encoder"
            yield ("policy_kwargs", "share_features_extractor"), fault


HAPPO = replace(
    MAPPO,
    name="happo",
    source="touchline.algorithms.happo.happo:HAPPO",
    settings=HAPPOSettings,
    traits=replace(MAPPO.traits, turns=False),
    defaults={
        **MAPPO.defaults,
        "share_policy": False,
        "share_reward": "all",
        "n_epochs": 5,
        "policy_kwargs": MAPPO.defaults["policy_kwargs"] | {"net_arch": [128, 128]},
    },
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
    family="HAPPO and MAT",
    promise=None,
)
RECORDS = [HAPPO]

"""Envs, algorithms and callbacks for the tests of several ranks."""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from toy_teams import Toy

import touchline
from touchline.algorithms import MAPPO, PPO
from touchline.callbacks import Callback
from touchline.parts import current_ranks
from touchline.runs.ranks.places import launched_ranks


class Fated(Toy):
    """Its seed alone decides what is seen and earned, and when the second agent leaves."""

    length, size = 7, 3

    def reset(self, seed=None, options=None):
        self.fate = np.random.default_rng(seed) if seed is not None else self.fate
        self.spans = {"agent_1": (1, int(self.fate.integers(1, 8)))}
        return super().reset(0, options)

    def see(self, agent):
        offset = self.spans["agent_1"][1] + self.possible_agents.index(agent)
        return np.sin(np.arange(3, dtype=np.float32) + self.steps * offset) * 3 + 1

    def earn(self, agent, actions):
        return float(self.see(agent)[0])


class Recording(MAPPO):
    """Keeps its first weights, its first samples, and Adam's mean after one update on those."""

    given = None  # samples to learn from, in place of its own

    def update(self, samples, order, coefficients):
        if self.given is not None:
            samples = type(samples)(self.given)
        metrics = super().update(samples, order, coefficients)
        states = self.updater.optimiser.state.values()
        type(self).kept = {
            "samples": dict(samples.columns),
            "gradient": torch.cat([each["exp_avg"].flatten() for each in states]) * 10,
            "loss": metrics["loss"],
            "compiled": self.updater.compiled,
        }
        return metrics


class Nudging(PPO):
    def learn(self, progress):
        with torch.no_grad():
            next(self.network.parameters()).add_(self.generator.normal())
        return super().learn(progress)


class Impatient(PPO):
    @property
    def ready(self):
        return super().ready or current_ranks().rank == 1


class OwnOptimiser(PPO):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.other = torch.optim.SGD(self.network.parameters(), 0.1)


class Troubled(gym.Wrapper):
    """At a step of the env with that seed, something goes wrong, once: a file remembers."""

    def __init__(self, env, trouble, seed, at):
        super().__init__(env)
        self.trouble, self.wanted_seed, self.at = trouble, seed, at
        self.steps, self.first_seed, self.level = 0, None, 0

    def reset(self, *, seed=None, options=None):
        if self.first_seed is None:
            self.first_seed = seed
        return super().reset(seed=seed, options=options)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.steps += 1
        is_due = (self.first_seed, self.steps) == (self.wanted_seed, self.at)
        if is_due and not Path("troubled").exists():
            Path("troubled").touch()
            if self.trouble == "raise":
                raise KeyError("the simulator is gone")
            if self.trouble == "hang":
                time.sleep(8)
            elif self.trouble in ("nan", "huge"):
                reward = {"nan": float("nan"), "huge": 1e30}[self.trouble]
            else:
                os.kill(os.getpid(), getattr(signal, self.trouble))
        rest[-1] |= {"seed": self.first_seed, "process": os.getpid(), "unsendable": self}
        return observation, reward, *rest

    def set_level(self, level):
        self.level = level
        return self.first_seed


def troubled(trouble=None, seed=None, at=None):
    return {"toy_ranks.Troubled": {"trouble": trouble, "seed": seed, "at": at}}


class Watching(Callback):
    """Notes all that a callback can see, calls the envs, and ends the run at a step."""

    needs_infos = True

    def __init__(self, last=None):
        self.last = last
        self.steps, self.envs, self.seeds = [], set(), None

    def on_step(self, progress):
        self.steps.append(progress.steps)
        self.envs |= {episode.env for episode in progress.episodes}
        self.seeds = [info["seed"] for info in progress.infos]
        if progress.learned:
            self.answers = self.run.call("set_level", progress.steps)
        return progress.steps != self.last

    def on_end(self):
        self.levels = self.run.call("level")


class Bonus(Callback):
    """Pays the number of the latest step that it has seen."""

    steps = 0

    def on_step(self, progress):
        self.steps = progress.steps

    def on_rollout(self, batch):
        batch.rewards += self.steps
        with Path(f"bonus of {current_ranks().rank}").open("a") as file:
            print(self.steps, batch.rewards.shape[1], file=file)


def short(algo, env, **options):
    """A short, quiet, seeded run on the ranks that have been launched, or on `ranks`."""
    if algo in ("dqn", "rainbow", "sac", "td3", "crossq", "qmix", "maddpg", "drqn"):
        own = {"learning_starts": 32, "batch_size": 12, "buffer_size": 240, "train_freq": 4}
        own |= {"gradient_steps": 2}
    else:
        own = {"n_steps": 8} | ({} if algo == "a2c" else {"batch_size": 24})
        own |= {} if algo in ("a2c", "trpo") else {"n_epochs": 2}
    usual = {"n_timesteps": 288, "n_envs": 6, "seed": 0, "preset": "none", "eval_freq": 0}
    usual |= {"verbose": 0, "device": "cpu", "vec_env": "dummy", "ranks": launched_ranks()}
    if algo != "mat":
        usual["policy_kwargs"] = {"net_arch": [8]}
    return touchline.train(algo, env, **usual | own | options)


def state_of(run):
    """The bytes of all weights and statistics that a rank holds."""
    state = torch.nn.ModuleDict(run.model.policies).state_dict()
    return {name: tensor.numpy(force=True).tobytes() for name, tensor in state.items()}

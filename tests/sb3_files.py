"""Writes SB3 zips and Zoo folders, in today's shapes and in those of older releases."""

import base64
import io
import json
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
import yaml
from gymnasium import spaces

import touchline


class Shaped(gym.Env):
    """Shows random observations for three steps, and pays the sum of each action."""

    def __init__(self, observation_space, action_space=None):
        self.observation_space = observation_space
        self.action_space = action_space or spaces.Box(-2, 2, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(0)
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.steps += 1
        return self.observation_space.sample(), float(np.sum(action)), self.steps == 3, False, {}


def flappy(pipe=4, bird=3, is_turned=False, push=2, render_mode=None):
    entries = [("pipe", spaces.Box(-1, 1, (pipe,))), ("bird", spaces.Box(-1, 1, (bird,)))]
    return Shaped(
        spaces.Dict(entries[::-1] if is_turned else entries), spaces.Box(-push, push, (2,))
    )


gym.register("Flappy-v0", flappy, disable_env_checker=True)


def untrained(kind, policy, env, **settings):
    """A model whose weights are far enough from their first values for its actions to vary."""
    small = {"buffer_size": 9} if hasattr(kind, "load_replay_buffer") else {}
    model = kind(policy, env, seed=0, device="cpu", **small, **settings)
    for weight in model.policy.parameters():
        weight.data += weight.data.abs().mean().clamp(min=0.02) * torch.randn_like(weight)
    return model


def started_from(path, algo, env, n_timesteps, settings, **options):
    """The loop of a run that has a zip's weights, and the classes' defaults and not a preset's."""
    Path("plain.yml").write_text(f"default: {{n_timesteps: {n_timesteps}}}")
    options |= {"conf_file": "plain.yml", "seed": 7, "verbose": 0, "eval_freq": 0, "device": "cpu"}
    manager = touchline.ExperimentManager(
        algo, env, hyperparams=settings, trained_agent=path, **options
    )
    manager.setup_experiment()
    return manager.training().loop


def weights_of(model):
    return torch.cat([weight.detach().flatten() for weight in model.policies["agent"].parameters()])


def samples(space, count=12):
    space.seed(0)
    rows = [space.sample() for _ in range(count)]
    if isinstance(space, spaces.Dict):
        return {key: np.stack([row[key] for row in rows]) for key in space}
    return np.stack(rows)


def rewrite(path, change):
    """`change` edits the zip's members in place: `data` as a dict, and each .pth as its object."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".pth")]
        members = {name: torch.load(io.BytesIO(archive.read(name))) for name in names}
        members["data"] = json.loads(archive.read("data"))
    change(members)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data", json.dumps(members.pop("data")))
        for name, value in members.items():
            torch.save(value, content := io.BytesIO())
            archive.writestr(name, content.getvalue())


def pickled(value, protocol=4):
    return base64.b64encode(pickle.dumps(value, protocol)).decode()


class Fields:
    """Pickles as a space of Gym 0.17 does: its fields alone, with `shape` and without `start`."""

    def __init__(self, space):
        self.shape, self.dtype, self._np_random = space.shape, space.dtype, np.random.RandomState(0)
        for name in ("low", "high", "n", "nvec"):
            if hasattr(space, name):
                setattr(self, name, getattr(space, name))
        if isinstance(space, spaces.Dict):
            self.spaces = OrderedDict((key, Fields(part)) for key, part in space.items())


def zoo_folder(model, algo, env, arguments=None, **settings):
    inner = Path("zoo", algo, f"{env}_1", env)
    inner.mkdir(parents=True)
    model.save(inner.with_name(f"{env}.zip"))
    if model.get_vec_normalize_env():
        model.get_vec_normalize_env().save(inner / "vecnormalize.pkl")
    arguments = {"algo": algo, "env": env, "env_kwargs": None, "seed": 0} | (arguments or {})
    (inner / "args.yml").write_text(yaml.dump(OrderedDict(arguments)))
    (inner / "config.yml").write_text(yaml.dump(OrderedDict(n_timesteps=1, **settings)))
    return inner.parent

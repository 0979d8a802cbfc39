"""One small env, and batches of it that end their episodes in each known way."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

LIMIT = 6


class Walk(gym.Env):
    """Sees [place, age, a number drawn for the episode]. It ends far out, or at the age `LIMIT`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012
    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float32)

    def __init__(self, continuous=False, masked=False, limit=LIMIT, render_mode=None):
        self.action_space = spaces.Box(0, 1, (1,)) if continuous else spaces.Discrete(2)
        self.masked = masked
        self.limit = limit
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([self.np_random.integers(-2, 3), 0, self.np_random.random()])
        return self.state.astype(np.float32), self._info()

    def step(self, action):
        self.state[:2] += [2 * np.asarray(action).item() - 1, 1]
        place, age, _ = self.state.tolist()
        terminated = abs(place) >= 3
        info = self._info() | {"profit": place, "is_success": place >= 3}
        return self.state.astype(np.float32), 10 + place, terminated, age >= self.limit, info

    def render(self):
        return np.full((8, 8, 3), 30 * self.state[1], np.uint8)

    def _info(self):
        if not self.masked:
            return {}
        return {"action_mask": np.array([1, self.state[1] % 3 != 0], np.int8)}


def synced(num_envs, mode="NextStep", **kwargs):
    return SyncVectorEnv([lambda: Walk(**kwargs)] * num_envs, autoreset_mode=mode)


class Walks(VectorEnv):
    """A vector env as users write them. It reuses its buffer, and heeds a mask only if it must."""

    def __init__(self, num_envs, mode="NextStep", device=None, **kwargs):
        self.num_envs = num_envs
        self.device = device
        self.walks = synced(num_envs, mode, **kwargs)
        self.metadata = {"autoreset_mode": AutoresetMode(mode)}
        self.single_observation_space = Walk.observation_space
        self.single_action_space = self.walks.single_action_space
        self.buffer = np.zeros((num_envs, 3), np.float32)

    def reset(self, *, seed=None, options=None):
        if self.metadata["autoreset_mode"] is not AutoresetMode.DISABLED:
            options = None
        self.buffer[:], info = self.walks.reset(seed=seed, options=options)
        return self.give(self.buffer), info

    def step(self, actions):
        if self.device:
            assert actions.device.type == self.device
            actions = actions.cpu().numpy()
        self.buffer[:], *outcome, info = self.walks.step(actions)
        if "profit" in info:
            info["profit"] = self.give(info["profit"])
        return self.give(self.buffer), *map(self.give, outcome), info

    def render(self):
        return self.walks.render()

    def give(self, array):
        return torch.from_numpy(array).to(self.device) if self.device else array


class SavedWalks(Walks):
    """It has a state, and its episodes do not follow from a seed."""

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=None, options=options)

    def state_dict(self):
        envs = [(env.state.copy(), env.np_random.bit_generator.state) for env in self.walks.envs]
        return {"envs": envs, "pending": self.walks._autoreset_envs.copy()}

    def load_state_dict(self, state):
        self.walks._autoreset_envs[:] = state["pending"]
        for env, (numbers, generator) in zip(self.walks.envs, state["envs"], strict=True):
            env.state = numbers.copy()
            env.np_random.bit_generator.state = generator


class IsaacStyle(gym.Env):
    """A `gym.Env` of tensors that resets in the same step, and has one dict of extras."""

    def __init__(self, num_envs, final_obs=False, device="cpu"):
        self.num_envs = num_envs
        self.final_obs = final_obs
        self.walks = Walks(num_envs, "SameStep", device, continuous=True)
        self.single_observation_space = spaces.Dict(policy=Walk.observation_space)
        self.single_action_space = self.walks.single_action_space
        self.extras = {"log": {"level": torch.tensor(2.0)}}

    def reset(self, *, seed=None, options=None):
        return {"policy": self.walks.reset(seed=seed)[0]}, self.extras

    def step(self, actions):
        observations, *outcome, info = self.walks.step(actions)
        if self.final_obs and "final_obs" in info:
            last = [np.zeros(3, np.float32) if row is None else row for row in info["final_obs"]]
            self.extras["final_obs"] = {"policy": self.walks.give(np.stack(last))}
        return {"policy": observations}, *outcome, self.extras


def play(pool, steps, choose):
    """Return each env's real transitions and its scores. `choose` maps observations to actions."""
    pool.arrays.infos.ask_for_steps()
    pool.arrays.infos.ask_for_episodes()
    (arrays,) = pool.arrays.values()
    (observations,) = arrays.observations.values()
    (last,) = arrays.last_observations.values()
    transitions = [[] for _ in range(pool.n_envs)]
    episodes = [[] for _ in range(pool.n_envs)]
    for _ in range(steps):
        before = observations.copy()
        present = np.flatnonzero(arrays.alive[:, 0])
        arrays.actions[:] = choose(before).reshape(arrays.actions.shape)
        for episode in pool.step().episodes:
            episodes[episode.env].append(episode)
        pool.check("in a test")
        for env in present:
            flags = arrays.terminated[env, 0], arrays.truncated[env, 0]
            step = {
                "before": before[env].tolist(),
                "after": (last if any(flags) else observations)[env].tolist(),
                "reward": arrays.rewards[env].tolist(),
                "flags": flags,
                "profit": pool.arrays.infos.latest[env].get("profit"),
            }
            if arrays.action_masks is not None and not flags[0]:
                masks = arrays.last_action_masks if flags[1] else arrays.action_masks
                step["mask"] = masks[env].tolist()
            transitions[env].append(step)
    return transitions, episodes


def wander(observations):
    return (observations[..., 2] * 97 * (1 + observations[..., 1])).astype(int) % 2


gym.register("Walks-v0", vector_entry_point="toy_batches:Walks")
gym.register("IsaacStyle-v0", "toy_batches:IsaacStyle")

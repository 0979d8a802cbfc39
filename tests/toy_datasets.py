"""Minari datasets that Touchline did not write."""

from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array


def stacked(space, members):
    return concatenate(space, members, create_empty_array(space, len(members)))


def played(env, policy=None, episodes=2, most_steps=50):
    """Yield episodes of `policy(env, step)`, or of random actions, as dicts for Minari."""
    env.action_space.seed(0)
    for episode in range(episodes):
        observation, _ = env.reset(seed=0 if episode == 0 else None)
        observations = [stacked(env.observation_space, [observation])]
        steps = []
        while not steps or not (any(steps[-1][2:]) or len(steps) == most_steps):
            action = policy(env, len(steps)) if policy else env.action_space.sample()
            observation, reward, terminated, truncated, _ = env.step(action)
            observations.append(stacked(env.observation_space, [observation]))
            steps.append((action, float(reward), bool(terminated), bool(truncated)))
        actions, *others = zip(*steps, strict=True)
        batched = gym.vector.utils.batch_space(env.observation_space)
        copies = [next(gym.vector.utils.iterate(batched, each)) for each in observations]
        yield {
            "observations": stacked(env.observation_space, copies),
            "actions": stacked(env.action_space, actions),
            **dict(
                zip(("rewards", "terminations", "truncations"), map(np.array, others), strict=True)
            ),
        }


def write(folder, env, episodes, **options):
    """Write episodes with Minari's storage, and return the dataset's folder."""
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    folder = Path(folder).resolve()
    folder.mkdir(parents=True)
    storage = MinariStorage.new(folder / "data", env.observation_space, env.action_space, **options)
    storage.update_episodes([EpisodeBuffer(**episode) for episode in episodes])
    return folder


def random_dataset(env, **env_kwargs):
    """Return a short dataset of random actions in an env, which is written once in each folder."""
    if Path("random-dataset").exists():
        return Path("random-dataset").resolve()
    env = gym.make(env, **env_kwargs) if isinstance(env, str) else env(**env_kwargs)
    return write("random-dataset", env, played(env, most_steps=10))

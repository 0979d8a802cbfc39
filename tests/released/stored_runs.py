"""What the tests of the stored runs share with the script that made those runs."""

import gymnasium as gym
import numpy as np

_BOTH = "--algo ppo --env CartPole-v1 -conf settings.yml --n-jobs 1 --device cpu --num-threads 1"
SWEEP = f"sweep {_BOTH} -f sweep --seeds 0 1 --grid gamma 0.9 0.5".split()
STUDY = (
    f"tune {_BOTH} -f study --seed 0 --search-space space.yml --max-total-trials 4 "
    "--n-evaluations 2 --no-optim-plots"
).split()


def observations_for(space, count=16):
    """Return fixed members of the space, which depend on no library's random numbers."""
    return [_member(space, index) for index in range(count)]


def _member(space, index):
    if isinstance(space, gym.spaces.Dict):
        return {key: _member(part, index * len(key) + len(key)) for key, part in space.items()}
    wave = np.sin(1.7 * index + 2.3 * (index + 1) * np.arange(space.shape[0]))
    is_binary = isinstance(space, gym.spaces.MultiBinary)
    return (wave > 0 if is_binary else 2 * wave).astype(space.dtype)


def actions_of(model, observations):
    """Return the model's actions for the observations of one episode, as [step, number]."""
    state = None
    rows = []
    for observation in observations:
        action, state = model.predict(observation, state)
        rows.append([action[agent] for agent in model.agents] if model.agents else np.ravel(action))
    return np.array(rows)

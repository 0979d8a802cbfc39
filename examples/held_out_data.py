"""An env that replays a table of data: trained on one part, and judged on parts that it never saw.

The validation part chooses the best model, so only the test part gives a score to report.
"""

from functools import partial

import gymnasium as gym
import numpy as np

import touchline

DAYS_SEEN = 4
DAYS_IN_EPISODE = 50
FEE = 0.05


class Market(gym.Env):
    """Each day, hold the asset or not. A change of position costs a fee."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (DAYS_SEEN + 1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, moves):
        self.moves = moves

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = self.np_random.integers(DAYS_SEEN, len(self.moves) - DAYS_IN_EPISODE)
        self.last_day = self.day + DAYS_IN_EPISODE
        self.position = self.trades = self.profit = 0
        return self.observe(), {}

    def step(self, action):
        has_traded = action != self.position
        reward = float(action * self.moves[self.day] - FEE * has_traded)
        self.position = action
        self.trades += has_traded
        self.profit += reward
        self.day += 1
        info = {"profit": self.profit, "trades": self.trades}
        return self.observe(), reward, False, self.day == self.last_day, info

    def observe(self):
        return np.float32([*self.moves[self.day - DAYS_SEEN : self.day], self.position])


if __name__ == "__main__":
    # Made-up daily moves, in which each day keeps some of the day before.
    moves = np.random.default_rng(0).normal(size=3000)
    for day in range(1, len(moves)):
        moves[day] += 0.5 * moves[day - 1]
    # The split goes by time, as shuffled days would leak the future.
    training, validation, test = np.split(moves, [2000, 2500])

    run = touchline.train(
        "ppo",
        partial(Market, training),
        eval_env=partial(Market, validation),
        name="momentum",
        log_info=["profit", "trades"],
        n_timesteps=8_192,
        n_steps=512,
        eval_freq=2_048,
        gamma=0.5,
        seed=0,
    )
    best = touchline.load(run.path, best=True)
    result = touchline.evaluate(best, env=partial(Market, test), episodes=20)
    profits = [episode.info["profit"] for episode in result.episodes]
    always_holding = DAYS_IN_EPISODE * test.mean()
    print(f"Profit on unseen days: {np.mean(profits):.1f}, against {always_holding:.1f} by holding")
    assert np.mean(profits) > always_holding + 5

"""A round's candidates: which env plays which, and what each has earned."""

import numpy as np
import torch

from touchline.algorithms.ars.settings import ARSSettings


class Population:
    """Hands the candidates' episodes out to the envs, each as it becomes free.

    Candidate i lies along direction i, and candidate `n_delta + i` against it. An env for which no
    episode is left plays the centre, and what it earns there does not count.

    Attributes:
        directions: [direction, weight], standard normal.
        playing: [env, weight], the weights of each env's candidate.
    """

    def __init__(self, settings: ARSSettings, n_envs: int, n_weights: int) -> None:
        self._settings = settings
        self._spare = 2 * settings.n_delta  # stands for a candidate, in an env that has none
        self._returns = np.zeros(self._spare + 1)
        self._candidate_in = np.full(n_envs, self._spare)
        self._earned = np.zeros(n_envs)  # in each env's present episode
        self._begun = 0
        self._ended = 0
        self._deviation = 0.0
        self._centre = np.zeros(n_weights, np.float32)
        self.directions = np.zeros((settings.n_delta, n_weights), np.float32)
        # In torch's own memory: its products round by alignment, and NumPy's alignment varies.
        self.playing = torch.zeros(n_envs, n_weights).numpy()

    @property
    def is_scored(self) -> bool:
        """Whether every candidate has played all of its episodes."""
        return self._ended == self._settings.episodes_in_round

    @property
    def returns(self) -> np.ndarray:
        """Each candidate's sum over its episodes, [2, direction]: along it, and then against it."""
        return self._returns[: self._spare].reshape(2, -1).copy()

    def begin(self, centre: np.ndarray, directions: np.ndarray, deviation: float) -> None:
        """Begin a round about `centre` [weight]. Each env must be at the start of an episode."""
        self._centre[:] = centre
        self.directions[:] = directions
        self._deviation = deviation
        self._returns[:] = 0
        self._earned[:] = 0
        self._begun = 0
        self._ended = 0
        for env in range(len(self.playing)):
            self._hand_out(env)

    def record(self, rewards: np.ndarray, ended: np.ndarray) -> None:
        """Take in a step's rewards [env], and give a new episode to each env that has `ended`."""
        self._earned += rewards
        for env in ended.nonzero()[0].tolist():
            candidate = self._candidate_in[env]
            self._returns[candidate] += self._earned[env]
            self._earned[env] = 0
            self._ended += int(candidate != self._spare)
            self._hand_out(env)

    def _hand_out(self, env: int) -> None:
        candidate = min(self._begun // self._settings.n_eval_episodes, self._spare)
        self._begun += 1
        self._candidate_in[env] = candidate
        self.playing[env] = self._centre
        if candidate != self._spare:
            is_against, direction = divmod(candidate, self._settings.n_delta)
            deviation = -self._deviation if is_against else self._deviation
            self.playing[env] += deviation * self.directions[direction]

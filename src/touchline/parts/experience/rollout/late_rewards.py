"""Rewards that reach an agent after it has left, which are credited to its last step."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from touchline.parts.experience.rollout.samples import as_samples, chunk_shape
from touchline.parts.networks.view import Tensors
from touchline.parts.ranks import current_ranks


def credit_last_steps(rewards: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Move each reward of an absent agent, in place, to its last step before. Both are [time, row].

    Returns what is left over, [row]: the rewards whose step lies before the rollout.
    """
    owed = np.zeros_like(rewards[0])
    for time in reversed(range(len(rewards))):
        total = rewards[time] + owed
        rewards[time] = np.where(present[time], total, 0)
        owed = np.where(present[time], 0, total)
    return owed


def unsettled_steps(present: np.ndarray, departed: np.ndarray) -> np.ndarray:
    """Mark in [time, row] the last step of each agent that has `departed` [row] by the end."""
    steps_to_come = np.cumsum(present[::-1], axis=0)[::-1]
    return np.asarray(present & (steps_to_come == 1) & departed)


class LateRewards:
    """Keeps a departed agent's last step past its rollout, until the agent can be paid no more.

    That is when the episode ends or the agent returns, and the step then joins that rollout's
    samples with its whole reward. Learning from it twice would count its early part double, so
    once the env has been seen to pay late, such a step is withheld from its own rollout. In an
    env that never pays late, learning is untouched.
    """

    def __init__(self, n_envs: int) -> None:
        self.is_paying = False
        self._n_envs = n_envs
        self._held: dict[int, Tensors] = {}  # by row: its env's columns at that step, [agent, ...]
        self._returns: dict[int, float] = {}  # by row: that step's return so far

    def settle(
        self, steps: Tensors, values: np.ndarray, bootstrap: np.ndarray, departed: np.ndarray
    ) -> Tensors | None:
        """Credit a rollout's late rewards, and hold the steps that may get more.

        `steps` changes in place. `values` and the `bootstrap` of truncated steps are [time, row],
        and `departed` is [row]. Returns the held steps that this rollout settled, as columns
        [1, row, ...], or None unless the env pays late.
        """
        rewards = steps["rewards"].numpy()
        present = steps["present"].numpy()
        self._credit(rewards, present)
        self.is_paying = current_ranks().any(self.is_paying)  # which decides the samples' shape
        released = self._release(present, departed, steps)
        unsettled = unsettled_steps(present, departed)
        self._hold(steps, rewards + bootstrap, unsettled)
        if released is not None:
            # A withheld step is taken to be worth its value, from which earlier steps bootstrap.
            rewards[unsettled] = values[unsettled]
            steps["terminated"].numpy()[unsettled] = True
            steps["present"] = steps["valued"] = torch.from_numpy(present & ~unsettled)
        return released

    def join(self, samples: Tensors, released: Tensors, n_steps: int, chunk_length: int) -> Tensors:
        """Append each released step to the samples, padded to the length of a chunk."""
        _, length = chunk_shape(n_steps, chunk_length)
        padded = {
            name: torch.cat([column, column.new_zeros(length - 1, *column.shape[1:])])
            for name, column in released.items()
        }
        agents = samples["present"].shape[1] // length
        extra = as_samples(padded, self._n_envs * agents, length)
        return {name: torch.cat([column, extra[name]]) for name, column in samples.items()}

    def state_dict(self) -> dict[str, Any]:
        held = [
            {"row": row, "step": step, "return": self._returns[row]}
            for row, step in self._held.items()
        ]
        return {"is_paying": self.is_paying, "held": held}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.is_paying = state["is_paying"]
        self._held = {
            entry["row"]: {name: column.cpu() for name, column in entry["step"].items()}
            for entry in state["held"]
        }
        self._returns = {entry["row"]: entry["return"] for entry in state["held"]}

    def _credit(self, rewards: np.ndarray, present: np.ndarray) -> None:
        if not rewards[~present].any():
            return
        self.is_paying = True
        owed = credit_last_steps(rewards, present)
        for row in self._returns:
            self._returns[row] += float(owed[row])

    def _release(
        self, present: np.ndarray, departed: np.ndarray, example: Tensors
    ) -> Tensors | None:
        """Give each row an env step in which only that agent counts, or nobody if none is due.

        The shape is thus always the same, as a compiled update needs.
        """
        is_settled = present.any(0) | ~departed
        settled = [row for row in self._held if is_settled[row]]
        steps = {row: self._held.pop(row) for row in settled}
        returns = {row: self._returns.pop(row) for row in settled}
        if not self.is_paying:
            return None
        rows = len(departed)
        agents = rows // self._n_envs
        filler = self._env_step(example, 0, 0)
        columns = {
            name: torch.cat([steps.get(row, filler)[name] for row in range(rows)])[None]
            for name in filler
        }
        counted = torch.zeros(1, rows * agents, dtype=torch.bool)
        columns["returns"] = torch.zeros(1, rows * agents)
        for row in settled:
            place = row * agents + row % agents
            counted[0, place] = True
            columns["returns"][0, place] = returns[row]
        return columns | {"present": counted, "valued": counted}

    def _hold(self, steps: Tensors, returns: np.ndarray, unsettled: np.ndarray) -> None:
        agents = unsettled.shape[1] // self._n_envs
        for time, row in np.argwhere(unsettled).tolist():
            self._held[row] = self._env_step(steps, time, row // agents)
            self._returns[row] = float(returns[time, row])

    def _env_step(self, steps: Tensors, time: int, env: int) -> Tensors:
        def of_env(column: Tensor) -> Tensor:
            return column[time].unflatten(0, (self._n_envs, -1))[env].to("cpu", copy=True)

        return {name: of_env(column) for name, column in steps.items()}

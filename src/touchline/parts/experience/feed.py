"""One group's arrays in a pool, as a policy sees them. A row is one agent in one env."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from touchline.base.errors import InputError
from touchline.envs.format.step_format import StepArrays
from touchline.parts.experience.intake import Arrays, Compiler, Intake, Seen
from touchline.parts.experience.normalisers import RewardScaler
from touchline.parts.experience.policy import Policy
from touchline.parts.experience.team_reward import TeamReward
from touchline.parts.networks.view import MEMORY, NOTHING, Tensors, View, view_in


class Outcome(NamedTuple):
    """What a step brought. The arrays are the receiver's to keep.

    Attributes:
        rewards: [row], after any normalising and sharing. With one value for a team, [env].
        terminated: the same shape; the episode is over, and nothing is bootstrapped.
        truncated: the same shape; it was cut short, and is not also terminated.
        last_envs: the indices of the envs with a truncation, or None if there are none.
        last_view: what those envs ended on.
        next_observations: what each row's step led to, [row, ...], if the feed keeps those.
    """

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    last_envs: np.ndarray | None = None
    last_view: View | None = None
    next_observations: Tensors | None = None


def _as_rows(array: Any) -> Any:
    """Return a view [row, ...] of an array [env, agent, ...], or None for None."""
    return None if array is None else array.reshape(-1, *array.shape[2:])


class Feed:
    """Shows an algorithm what its group's agents see, and takes their actions to the envs.

    What is named `raw` is a view of the pool's arrays, [row, ...], which its next step overwrites.
    The global state's are [env, ...].
    Observations are tensors if a batched env gives them on a GPU, and the algorithm has rollouts.

    Attributes:
        name: the group's.
        policy: the group's.
        n_envs: the number of envs.
        present: [row], the agents that are there to act. Each step replaces it.
        departed: [row], the agents that have left an episode which goes on, and may still be paid.
        rollout_hooks: functions that get each full rollout before it is learned from.
        keeps_next_observations: whether outcomes have `next_observations`, as they do with a hook.
        has_rollout: whether a `Rollout` gathers its steps, without which no hook is called.
        given_rewards: the last outcome's rewards as they were given, whatever became of them.
        unscaled_rewards: the same before `norm_reward`, until the next step.
        has_actions: whether any actions have been submitted yet.
        wants_reset: whether `request_reset` has been called, and the envs are yet to be reset.
        is_native: whether the group's acting, and the making of its view, run as native code.
    """

    present: np.ndarray

    def __init__(self, arrays: StepArrays, name: str, policy: Policy, *, learning: bool) -> None:
        group = arrays[name]
        team = policy.network.team
        self.name = name
        self.policy = policy
        self.n_envs = len(arrays.ended)
        self.infos = arrays.infos
        self.rollout_hooks: list[Callable[[Any], object]] = []
        self.keeps_next_observations = False
        self.has_rollout = False
        self.has_actions = False
        self.wants_reset = False
        self.is_native = False
        self._may_be_native = False
        self._intake: Intake | None = None
        self._arrays = arrays
        self._learning = learning
        self._is_team = arrays.layout.is_team
        self._has_one_value = team.has_one_value
        self._reads_alive = policy.network.reads_alive
        self._pipeline = policy.pipeline
        self._state_pipeline = policy.state_pipeline if learning else None

        self.raw = {key: _as_rows(array) for key, array in group.observations.items()}
        self.raw_last = {key: _as_rows(array) for key, array in group.last_observations.items()}
        self.raw_masks: np.ndarray | None = _as_rows(group.action_masks)
        self.raw_last_masks: np.ndarray | None = _as_rows(group.last_action_masks)
        self.raw_rewards: np.ndarray = _as_rows(group.rewards)
        self.raw_state = arrays.state
        self.raw_last_state = arrays.last_state
        self._actions = _as_rows(group.actions)
        self._terminated = _as_rows(group.terminated)
        self._truncated = _as_rows(group.truncated)
        self._alive = _as_rows(group.alive)

        self._all_values = np.ones(self.n_envs * team.values, bool)
        self._team_reward = None
        if learning and self._is_team and team.share_reward:
            receivers = group.group.agents[: team.values]
            self._team_reward = TeamReward(arrays, receivers, team.share_reward)
        self.scaler = None
        normalize = policy.settings.normalize
        if learning and normalize and normalize.norm_reward:
            self.scaler = RewardScaler(len(self._all_values), normalize)
            for key, statistic in self.scaler.moments.named_buffers():
                policy.carry(f"return_{key}", statistic)

        self._memory: Mapping[str, Tensor] = policy.network.blank_memory(self.n_envs)
        self.departed = np.zeros_like(self._alive)
        self._observe(None, np.ones_like(self._alive))

    @property
    def view(self) -> View:
        """What the agents act on next. Each step replaces it. It is on the CPU if `raw` is."""
        return self._seen.view

    @view.setter
    def view(self, view: View) -> None:
        self._seen = Seen(view)

    @property
    def columns(self) -> Arrays:
        """The view's columns as NumPy arrays, which a native feed makes without calling torch."""
        return self._seen.columns

    @property
    def valued(self) -> np.ndarray:
        """The critic's values that count. A shared return runs on past an agent's death."""
        return self.present if self._team_reward is None else self._all_values

    @property
    def reward_sharers(self) -> frozenset[str]:
        """The agents that share a reward with the group's first. Empty if each has its own."""
        return frozenset() if self._team_reward is None else self._team_reward.sharers

    @property
    def ended(self) -> np.ndarray:
        """The envs [env] whose episodes the last step ended."""
        return self._arrays.ended.copy() if self._is_team else self._terminated | self._truncated

    @property
    def cut_off(self) -> np.ndarray:
        """The agents [row] that the last step truncated, whether or not they share a reward."""
        return self._truncated & ~self._terminated

    @property
    def may_pay_late(self) -> bool:
        """Whether an absent agent's row can hold a reward. A shared return takes that in anyway."""
        return self._is_team and self._team_reward is None

    def submit(self, actions: np.ndarray, memory: Mapping[str, Tensor] = NOTHING) -> None:
        """Set the actions [row, ...] for the next step, and the memory after choosing them."""
        self._actions[:] = actions
        self._memory = memory
        self.has_actions = True

    def offer_compiler(self, compiler: Compiler, is_used: bool) -> None:
        """Let the feed be native: now if `is_used`, and after a resume if it was before."""
        self.is_native = is_used
        self._may_be_native = True
        pipelines = {"observations": self._pipeline}
        if self._state_pipeline is not None:
            pipelines["state"] = self._state_pipeline
        if all(pipeline.is_numeric for pipeline in pipelines.values()):
            raw = {"observations": self.raw, "state": self._arrays.state}
            self._intake = Intake(pipelines, raw, self.scaler, compiler)

    def request_reset(self) -> None:
        """From `learn`, ask for all envs to start new episodes before the next step.

        Those under way are dropped without a score. A replay cannot take such a break.
        """
        self.wants_reset = True

    def restart(self) -> None:
        """Take in the reset that the pool has just made. The loop calls this."""
        self.wants_reset = False
        self.departed = np.zeros_like(self._alive)
        self._memory = self.policy.network.blank_memory(self.n_envs)
        if self.scaler is not None:
            self.scaler.restart()
        self._observe(None, np.ones_like(self._alive))

    def require_use(self) -> None:
        """Refuse an algorithm that has acted without submitting, or that would ignore a hook."""
        if not self.has_actions:
            raise InputError("The algorithm's act() must pass its actions to feed.submit().")
        if self.rollout_hooks and not self.has_rollout:
            raise InputError("on_rollout would never be called, as the algorithm has no Rollout.")

    def advance(self) -> Outcome:
        """Take in the step that the pool has just made. The loop calls this."""
        rewards = self.raw_rewards
        terminated = self._terminated.copy()
        counted = self.valued
        if self._is_team:
            terminated |= ~self.present  # no value carries over a step in which an agent was absent
        if self.may_pay_late:
            has_acted = self.present | self.departed
            rewards = rewards * has_acted  # what precedes an agent's first step is not its doing
            counted = self.present | (rewards != 0)
            has_ended = self._arrays.ended.repeat(len(rewards) // self.n_envs)
            self.departed = has_acted & ~self._alive & ~has_ended
        truncated = self._truncated.copy()
        starts = terminated.copy()
        if 1 in truncated.tobytes():  # which is several times quicker than NumPy's `any`
            truncated &= ~terminated
            starts |= truncated

        if self._team_reward is not None:
            rewards, terminated, truncated = self._team_reward.read()
        self.unscaled_rewards = rewards

        earlier = self._seen
        if self.is_native and self._intake is not None:
            ended = starts if self._team_reward is None else terminated | truncated
            rewards = self._take_in_natively(self._intake, starts, rewards, ended, counted)
        else:
            if self.scaler is not None:
                rewards = self.scaler(rewards, terminated | truncated, counted)
            self._observe(earlier.view, starts)
        last_envs = last_view = next_observations = None
        if self._learning and 1 in truncated.tobytes():
            last_envs = np.flatnonzero(truncated.reshape(self.n_envs, -1).any(1))
            last_view = self._last_view(earlier.view, last_envs)
        if self.keeps_next_observations or self.rollout_hooks:
            next_observations = self._next_observations(earlier.view)
        self.given_rewards = rewards
        rewards = rewards.astype(np.float32)
        return Outcome(rewards, terminated, truncated, last_envs, last_view, next_observations)

    def state_dict(self) -> dict[str, Any]:
        """Return the view, with its stacks and memory, and the state of the reward's scaling."""
        return {
            "view": self.view.columns(),
            "scaler": self.scaler and self.scaler.state_dict(),
            "departed": self.departed,
            "is_native": self.is_native,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` returned. The pool must have been restored first."""
        self.present = self._alive.copy()
        self.view = view_in(state["view"]).map(Tensor.cpu)  # a memory may be from a GPU
        self.departed = np.array(state.get("departed", np.zeros_like(self._alive)))
        if self.scaler is not None:
            self.scaler.load_state_dict(state["scaler"])
        # Native code rounds otherwise, so a run keeps to its way, whatever its length now is.
        self.is_native = self._may_be_native and state.get("is_native", False)

    def _take_in_natively(
        self,
        intake: Intake,
        starts: np.ndarray,
        rewards: np.ndarray,
        ended: np.ndarray,
        counted: np.ndarray,
    ) -> np.ndarray:
        """Do as `_observe` does, and return the rewards after any scaling."""
        self.present = self._alive.copy()
        step = {"present": self.present, "starts": starts}
        if self._state_pipeline is not None:
            step["resets"] = self._arrays.ended
        if self.scaler is not None:
            step.update(rewards=rewards, ended=ended, counted=counted)
        columns = intake(self._seen, step)
        rewards = columns.pop("rewards", rewards)
        if self._memory:
            columns["starts/actor"] = starts
            columns["starts/critic"] = self._critic_starts(starts)
            for name, memory in self._memory.items():
                columns[MEMORY + name] = memory.numpy(force=True)
        if self.raw_masks is not None:
            columns["action_masks"] = self.raw_masks.copy()
        if self._reads_alive:
            columns["alive"] = self.present
        self._seen = Seen(columns=columns)
        return rewards

    def _critic_starts(self, starts: np.ndarray) -> np.ndarray:
        return self._arrays.ended.copy() if self._has_one_value else starts

    def _observe(self, earlier: View | None, starts: np.ndarray) -> None:
        self.present = self._alive.copy()
        if self._learning:
            self._pipeline.update(self.raw, self.present)
        observations = self._pipeline.forward(self.raw, earlier and earlier.observations, starts)
        masks = None if self.raw_masks is None else torch.from_numpy(self.raw_masks.copy())

        state = NOTHING
        if self._state_pipeline is not None:
            arrays = self._arrays
            self._state_pipeline.update(arrays.state, slice(None))
            stacks = earlier and earlier.state
            state = self._state_pipeline.forward(arrays.state, stacks, arrays.ended)

        flags = NOTHING
        if self._memory:
            critic_starts = self._critic_starts(starts)
            flags = {"actor": torch.from_numpy(starts), "critic": torch.from_numpy(critic_starts)}
        alive = torch.from_numpy(self.present) if self._reads_alive else None
        self.view = View(observations, masks, state, flags, self._memory, alive)

    def _last_view(self, earlier: View, envs: np.ndarray) -> View:
        """Return what these envs ended on, from which a truncated episode is bootstrapped."""

        def rows_of(column: Any) -> Any:
            by_env = column.reshape(self.n_envs, -1, *column.shape[1:])
            return by_env[envs].reshape(-1, *column.shape[1:])

        def each(columns: Mapping[str, Any]) -> dict[str, Any]:
            return {key: rows_of(column) for key, column in columns.items()}

        observations = self._pipeline.forward(each(self.raw_last), each(earlier.observations))
        state: Tensors = {}
        if self._state_pipeline is not None:
            state = self._state_pipeline.forward(each(self._arrays.last_state), each(earlier.state))
        masks = None
        if self.raw_last_masks is not None:
            masks = torch.from_numpy(rows_of(self.raw_last_masks))
        alive = None
        if self._reads_alive:
            has_ended = self._arrays.ended.repeat(len(self._alive) // self.n_envs)
            alive = torch.from_numpy(rows_of(self._truncated | (self._alive & ~has_ended)))
        return View(observations, masks, state, memory=each(self._memory), alive=alive)

    def _next_observations(self, earlier: View) -> Tensors:
        """Return the new observations, with each ended episode's last in place of a new first."""
        following = dict(self.view.observations)
        ended = np.flatnonzero(self._terminated | self._truncated)
        if not len(ended):
            return following
        raw = {key: array[ended] for key, array in self.raw_last.items()}
        stacks = {key: stack[ended] for key, stack in earlier.observations.items()}
        last = self._pipeline.forward(raw, stacks)
        rows = torch.from_numpy(ended)
        return {
            key: stack.index_copy(0, rows.to(stack.device), last[key])
            for key, stack in following.items()
        }

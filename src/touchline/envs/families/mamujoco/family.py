"""The family of MaMuJoCo's robots."""

import re
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from touchline.base.errors import InputError, did_you_mean
from touchline.base.references import require_extra
from touchline.envs.families.protocol import Family

_PREFIX = "mamujoco/"
# Each robot with each of MaMuJoCo's ways to divide it. A shell would take `9|8` for a pipe.
# CoupledHalfCheetah is left out, as it reads tendons in a form that MuJoCo 4 does not have.
_TASKS = {
    "Ant-2x4": ("Ant", "2x4"),
    "Ant-2x4d": ("Ant", "2x4d"),
    "Ant-4x2": ("Ant", "4x2"),
    "HalfCheetah-2x3": ("HalfCheetah", "2x3"),
    "HalfCheetah-6x1": ("HalfCheetah", "6x1"),
    "Hopper-3x1": ("Hopper", "3x1"),
    "Humanoid-9p8": ("Humanoid", "9|8"),
    "HumanoidStandup-9p8": ("HumanoidStandup", "9|8"),
    "Pusher-3p": ("Pusher", "3p"),
    "Reacher-2x1": ("Reacher", "2x1"),
    "Swimmer-2x1": ("Swimmer", "2x1"),
    "Walker2d-2x3": ("Walker2d", "2x3"),
}
# These are built to order, from the agents and the segments of each.
_SEGMENTED = re.compile(r"(ManySegmentAnt|ManySegmentSwimmer)-([1-9]\d?x[1-9]\d?)")


class MaMuJoCo(Family):
    """The ids `mamujoco/ROBOT-PARTITION`, such as `mamujoco/HalfCheetah-2x3`."""

    name = "mamujoco"

    def find(self, env_id: str) -> Callable[..., Any]:
        task = env_id.removeprefix(_PREFIX).replace("9|8", "9p8")
        segmented = _SEGMENTED.fullmatch(task)
        if task not in _TASKS and segmented is None:
            raise InputError(
                f"There is no env '{env_id}'.{did_you_mean(env_id, self.suggested_ids())} "
                f"MaMuJoCo has {', '.join(_TASKS)}, and ManySegmentAnt and ManySegmentSwimmer "
                "with up to 99 agents of up to 99 segments, as in ManySegmentAnt-2x3."
            )
        require_extra("mamujoco", "gymnasium_robotics", "mujoco", needed_by=env_id)
        robot, partition = segmented.groups() if segmented else _TASKS[task]
        return partial(_make, env_id, robot, partition)

    def suggested_ids(self) -> list[str]:
        return [_PREFIX + task for task in _TASKS]


def _make(env_id: str, robot: str, partition: str, /, **kwargs: Any) -> Any:
    from filelock import FileLock
    from gymnasium_robotics.envs.multiagent_mujoco import mujoco_multi

    from touchline.envs.adapters.faults import cannot_make

    for key in ("scenario", "agent_conf"):
        if key in kwargs:
            raise InputError(f"The id {env_id} sets {key}. Leave it out of env_kwargs.")
    lock: Any = nullcontext()
    if robot.startswith("ManySegment"):
        # Each env writes its model to one file of the package and deletes it, so workers clash.
        lock = FileLock(Path(mujoco_multi.__file__).with_name("assets") / "touchline.lock")
    try:
        with lock:
            env = mujoco_multi.MultiAgentMujocoEnv(robot, partition, **kwargs)
    except (TypeError, ValueError, AssertionError, OSError) as error:
        raise cannot_make(env_id, error) from error
    fps = env.single_agent_env.metadata["render_fps"]
    env.metadata = env.metadata | {"render_fps": fps}  # so that a film runs at the real speed
    env.render_mode = kwargs.get("render_mode")
    return env

"""A pool that logs its episodes as a run does."""

from pathlib import Path
from typing import Any

from touchline.envs.pool import Pool, StepResult
from touchline.envs.recipe import EnvRecipe
from touchline.envs.step_format import Episode
from touchline.experiment.logs import MonitorFiles
from touchline.experiment.run_folder import create_numbered


class MonitoredPool(Pool):
    def __init__(self, run_folder: Path, recipe: EnvRecipe, n_envs: int, **options: Any) -> None:
        super().__init__(recipe, n_envs, **options)
        self._monitor = MonitorFiles(create_numbered(run_folder, "envs"), recipe.name, n_envs)

    def step_wait(self) -> StepResult:
        result = super().step_wait()
        self._monitor.record(
            [
                Episode(env, info["episode"]["r"], info["episode"]["l"], info["final_info"].get("is_success"))
                for env, info in enumerate(result[-1])
                if "episode" in info
            ]
        )
        return result

    def close(self) -> None:
        super().close()
        self._monitor.close()

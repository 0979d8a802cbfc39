"""A pool that logs its episodes as a run does."""

from pathlib import Path
from typing import Any

from touchline.envs.format.step_format import Episode
from touchline.envs.pool.gym_style import Pool
from touchline.envs.recipe import EnvRecipe
from touchline.runs.observers.monitor_files import MonitorFiles
from touchline.runs.storage.run_folder import create_numbered


class MonitoredPool(Pool):
    """A `Pool` that writes monitor files into a new folder `envs_<k>` of a run's."""

    def __init__(self, run_folder: Path, recipe: EnvRecipe, n_envs: int, **options: Any) -> None:
        super().__init__(recipe, n_envs, **options)
        folder = create_numbered(run_folder, "envs")
        self._monitor = MonitorFiles(folder, recipe.name, n_envs).open()

    def close(self) -> None:
        """Close the envs, and write the last rows."""
        super().close()
        self._monitor.close()

    def _scored(self, episodes: list[Episode]) -> None:
        self._monitor.record(episodes)

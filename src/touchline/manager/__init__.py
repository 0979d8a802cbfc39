"""The front door: from names and settings to a run.

Nothing here imports torch before the settings have passed, so that bad ones are refused quickly.
"""

from touchline.manager.calls import resume, train
from touchline.manager.experiment_manager import ExperimentManager
from touchline.manager.run import Run

__all__ = ["ExperimentManager", "Run", "resume", "train"]

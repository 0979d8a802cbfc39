"""One training run, new or resumed. `Training` drives it, and each other file has one job."""

from touchline.runs.training.driver import Training

__all__ = ["Training"]

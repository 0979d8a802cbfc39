"""Loading a model from its file or its run folder, Touchline's or the Zoo's."""

from touchline.models.model_file import load, load_for

__all__ = ["load", "load_for"]

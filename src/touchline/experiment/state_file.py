"""A nested state as one safetensors file. Its arrays are written from where they lie, without a copy."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from touchline.experiment.files import replacing

FORMAT_VERSION = 1


def save_state(state: dict[str, Any], path: Path) -> None:
    """Each array is named by its path, as in `store/frames/observation`. The rest is JSON in the metadata."""
    arrays = {}

    def without_arrays(value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {key: without_arrays(item, f"{name}/{key}" if name else key) for key, item in value.items()}
        if isinstance(value, np.ndarray):
            arrays[name] = np.ascontiguousarray(value)
            return {"!array": name}
        return value

    description = json.dumps({"format_version": FORMAT_VERSION, "state": without_arrays(state, "")})
    with replacing(path) as draft:
        safetensors.numpy.save_file(arrays, draft, {"touchline_state": description})

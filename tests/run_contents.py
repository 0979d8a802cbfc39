"""What a run has left in its folder, apart from the times."""

import time
from pathlib import Path

import numpy as np
import safetensors.numpy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def weights_in(path):
    return {name: array.tobytes() for name, array in safetensors.numpy.load_file(path).items()}


def contents_of(folder):
    folder = Path(folder)
    contents = {path.name: weights_in(path) for path in folder.glob("*model.safetensors")}
    for path in folder.glob("*.monitor.csv"):
        rows = (line.split(",") for line in path.read_text().splitlines()[1:])
        contents[path.name] = [row[:2] + row[3:] for row in rows]
    for path in folder.glob("evaluations.npz"):
        with np.load(path) as arrays:
            contents[path.name] = {
                name: np.where(array == array, array, None).tolist()  # as NaN equals nothing
                for name, array in arrays.items()
            }
    events = EventAccumulator(str(folder), {"scalars": 0}).Reload()
    tags = set(events.Tags()["scalars"]) - {"time/fps"}
    return contents | {
        tag: [(event.step, event.value) for event in events.Scalars(tag)] for tag in tags
    }


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result

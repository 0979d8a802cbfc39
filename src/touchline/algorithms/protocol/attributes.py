"""Saves and restores an algorithm's attributes, so that a user's resumes without further code.

An original is an object that the constructor made, and is known by the path at which it first
stood. Originals are restored in place, and whatever refers to one refers to it again. Anything
made later is rebuilt if it is plain data. The rest is named as lost, and never passed over.
"""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping
from copy import copy, deepcopy
from enum import Enum
from typing import Any

import numpy as np
import torch
from torch import nn

from touchline.algorithms.protocol import kinds
from touchline.algorithms.protocol.kinds import ABSENT
from touchline.parts.experience import (
    Batch,
    Collector,
    Explorer,
    Replay,
    ReplayBatch,
    Rollout,
    RolloutBatch,
    Samples,
    SequenceBatch,
    Steps,
)

_DEEPEST = 8
_CONTAINERS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (list, tuple, set, deque, dict, Counter, OrderedDict, defaultdict)
}
_BATCHES = {
    kind.__name__: kind
    for kind in (Batch, ReplayBatch, RolloutBatch, Samples, SequenceBatch, Steps)
}
_FACTORIES: dict[str, Any] = {kind.__name__: kind for kind in (int, float, list, dict, set)}

Saved = dict[str, Any]  # one value: its "kind", and what that kind needs


class Attributes:
    """The attributes of `holder`. Make it when the holder's constructor has ended.

    `saved_elsewhere` has, by name, the objects that the run saves itself, such as the policy.

    Attributes:
        has_other_envs: a state to load is of a rank with other envs, so that experience, random
            numbers and arrays of other shapes stay as they are.
    """

    def __init__(
        self, holder: Any, saved_elsewhere: Mapping[str, Any], device: torch.device
    ) -> None:
        self.has_other_envs = False
        self._holder = holder
        self._device = device
        self._first_values = dict(vars(holder))
        self._originals: dict[str, Any] = {}  # by path
        self._paths: dict[int, str] = {}  # by id
        self._saved_by_others: set[str] = set()
        for name, value in {"algorithm": holder, "attributes": self, **saved_elsewhere}.items():
            self._register(value, f"the {name}", depth=_DEEPEST)
        self._saved_by_others.update(self._originals)
        for name, value in vars(holder).items():
            self._register(value, name, depth=0)
        self._first_marks = {path: kinds.marks_of(each) for path, each in self._originals.items()}

    def originals(self) -> dict[str, Any]:
        """Return all that the constructor made, by path."""
        return dict(self._originals)

    def save(self) -> dict[str, Any]:
        """Return the state of each original, and each attribute that has been assigned since."""
        # A constant is left out, as it may follow from the run's length, which a resume can raise.
        assigned = {
            name: self._save_value(value, depth=0)
            for name, value in vars(self._holder).items()
            if value is not self._first_values.get(name, ABSENT) and value is not self
        }
        states = {
            path: self._save_contents(original, depth=0)
            for path, original in self._originals.items()
            if path not in self._saved_by_others and not kinds.is_constant(original)
        }
        marks = {}
        for path, original in self._originals.items():
            if changed := kinds.changed_marks(self._first_marks[path], kinds.marks_of(original)):
                marks[path] = changed
        return {"originals": states, "assigned": assigned, "marks": marks}

    def load(self, saved: dict[str, Any]) -> list[str]:
        """Restore what `save` returned. Returns the paths of whatever could not be restored."""
        self._lost: list[str] = []
        if self.has_other_envs:
            saved = self._without_the_envs(saved)
        for path, state in saved["originals"].items():
            if path in self._originals:
                self._load_contents(self._originals[path], state, path)
            else:
                self._lost.append(path)
        self._load_attributes(self._holder, saved.get("assigned", {}), "")
        for path, marks in saved.get("marks", {}).items():
            if not kinds.restore_marks(self._originals.get(path), marks, self._device):
                self._lost.append(path)
        return list(dict.fromkeys(self._lost))

    def _without_the_envs(self, saved: dict[str, Any]) -> dict[str, Any]:
        def fits(current: Any, state: Saved) -> bool:
            if isinstance(current, Collector | Explorer | Replay | Rollout | np.random.Generator):
                return False
            are_arrays = state["kind"] == "array" and kinds.is_array(current)
            return not are_arrays or current.shape == state["state"].shape

        places = {"originals": self._originals, "assigned": vars(self._holder)}
        return saved | {
            part: {key: x for key, x in saved.get(part, {}).items() if fits(current.get(key), x)}
            for part, current in places.items()
        }

    def _register(self, value: Any, path: str, depth: int) -> None:
        if kinds.is_scalar(value) or id(value) in self._paths:
            return
        self._originals[path] = value
        self._paths[id(value)] = path
        if isinstance(value, nn.Module):  # its parts are saved with it, and may be referred to
            for name, part in (*value.named_modules(), *value.named_parameters()):
                if id(part) not in self._paths:
                    self._originals[f"{path}.{name}"] = part
                    self._paths[id(part)] = f"{path}.{name}"
                    self._saved_by_others.add(f"{path}.{name}")
        elif depth < _DEEPEST:
            for key, inner in kinds.contents_of(value):
                self._register(inner, f"{path}.{key}", depth + 1)

    def _save_value(self, value: Any, depth: int) -> Saved:
        if kinds.is_scalar(value):
            return {"kind": "scalar", "state": value}
        if id(value) in self._paths:
            return {"kind": "original", "path": self._paths[id(value)]}
        if type(value) in _BATCHES.values():
            return {"kind": "batch", "type": type(value).__name__, "state": value.columns}
        if isinstance(value, Enum):
            return {"kind": "member", "type": type(value).__name__, "state": value.name}
        if depth >= _DEEPEST or kinds.is_constant(value):
            return {"kind": "lost"}
        return self._save_contents(value, depth + 1) | {"type": type(value).__name__}

    def _save_contents(self, value: Any, depth: int) -> Saved:
        if kinds.is_array(value):
            return {"kind": "array", "state": value}
        if (state := kinds.state_of_part(value)) is not ABSENT:
            return {"kind": "part", "state": state}
        if isinstance(value, dict) and all(map(kinds.is_key, value)):
            pairs = [(key, self._save_value(item, depth)) for key, item in value.items()]
            factory = getattr(getattr(value, "default_factory", None), "__name__", None)
            return {"kind": "pairs", "state": pairs, "factory": factory}
        if isinstance(value, list | tuple | set | deque):
            items = [self._save_value(item, depth) for item in value]
            return {"kind": "items", "state": items, "maxlen": getattr(value, "maxlen", None)}
        if hasattr(value, "__dict__") and not isinstance(value, dict):
            inner = {name: self._save_value(item, depth) for name, item in vars(value).items()}
            return {"kind": "object", "state": inner}
        return {"kind": "lost"}

    def _load_contents(self, target: Any, saved: Saved, path: str) -> None:
        """Give `target` the saved contents, in place."""
        kind = saved["kind"]
        state: Any = saved.get("state")
        if kind == "array" and getattr(target, "shape", None) == state.shape:
            kinds.overwrite(target, state)
        elif kind == "part" and kinds.state_of_part(target) is not ABSENT:
            kinds.load_part(target, state)
        elif kind == "pairs" and isinstance(target, dict):
            items = {key: self._load_value(target.get(key), each, path) for key, each in state}
            target.clear()
            for key, item in items.items():
                if item is not ABSENT:
                    target[key] = item
        elif kind == "items" and isinstance(target, list | set | deque):
            loaded = self._load_items(target, state, path)
            target.clear()
            (target.update if isinstance(target, set) else target.extend)(loaded)
        elif kind == "object" and hasattr(target, "__dict__"):
            self._load_attributes(target, state, f"{path}.")
        elif not (kind == "items" and isinstance(target, tuple)):  # whose items are originals
            self._lost.append(path)

    def _load_attributes(self, holder: Any, saved: dict[str, Saved], path: str) -> None:
        for name, state in saved.items():
            value = self._load_value(vars(holder).get(name), state, path + name)
            if value is not ABSENT:
                vars(holder)[name] = value

    def _load_items(self, earlier: Any, saved: list[Saved], path: str) -> list[Any]:
        example = next(iter(earlier), None) if isinstance(earlier, list | tuple | deque) else None
        items = [self._load_value(example, each, path) for each in saved]
        return [item for item in items if item is not ABSENT]

    def _load_value(self, example: Any, saved: Saved, path: str) -> Any:
        """Return a saved value, or `ABSENT` if it is lost. `example` is what stood in its place."""
        kind = saved["kind"]
        state: Any = saved.get("state")
        is_like_example = saved.get("type") == type(example).__name__
        container = _CONTAINERS.get(saved.get("type", ""))
        if kind == "scalar":
            return state
        if kind == "original" and saved["path"] in self._originals:
            return self._originals[saved["path"]]
        if kind == "member" and is_like_example:
            return type(example)[state]
        if kind == "batch":
            columns = {name: kinds.own_copy(each, self._device) for name, each in state.items()}
            return _BATCHES[saved["type"]](columns)
        if kind == "array":
            return kinds.own_copy(state, self._device)
        if kind == "items" and container is not None:
            items = self._load_items(example, state, path)
            return deque(items, saved["maxlen"]) if container is deque else container(items)

        blank: Any = ABSENT
        if kind == "pairs" and container is defaultdict and saved["factory"] in _FACTORIES:
            blank = defaultdict(_FACTORIES[saved["factory"]])
        elif kind == "pairs" and container not in (None, defaultdict):
            blank = container()
        elif kind in ("pairs", "object") and is_like_example:
            blank = copy(example)
        elif kind == "part" and is_like_example and kinds.stands_alone(example):
            blank = deepcopy(example)
        if blank is ABSENT:
            self._lost.append(path)
        else:
            self._load_contents(blank, saved, path)
        return blank

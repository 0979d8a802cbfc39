"""YAML files, read into plain data that remembers its lines, within limits on size and nesting."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.scalarstring import SingleQuotedScalarString

from touchline.errors import InputError

MAX_BYTES = 256_000
MAX_DEPTH = 32
MAX_VALUES = 100_000  # after aliases are expanded

_TAG = "tag:yaml.org,2002:"
_COLLECTION_TAGS: dict[type, str] = {MappingNode: _TAG + "map", SequenceNode: _TAG + "seq"}
_ORDERED_PAIRS = _TAG + "python/object/apply:collections.OrderedDict"
# The Zoo reads YAML 1.1, where these are booleans. As text, "no" would be true to an env.
_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}
PLAIN_WORDS: dict[str, bool | None] = {
    **{spell(word): value for word, value in _BOOLEANS.items() for spell in (str.lower, str.title, str.upper)},
    "None": None,
}
_HINTS = {
    "\t": " Use spaces, not tabs.",
    "\xa0": " The file has a no-break space: type an ordinary one.",
    "```": " Remove the ``` lines.",
}


class Located(dict[Any, Any]):
    """A mapping that knows the line of each key."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[Any, int] = {}


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes.")
    try:
        return _Reader(path).read(content)
    except YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        if mark is None or problem is None:
            raise InputError(f"{path} is not readable text ({str(error).splitlines()[0]}). Save it as UTF-8.") from None
        hint = next((hint for character, hint in _HINTS.items() if character in (mark.buffer or "")), "")
        raise InputError(f"{path}, line {mark.line + 1}: {problem}.{hint}") from None


def to_yaml(data: Any) -> str:
    """Text that `read_yaml` turns back into `data`."""

    def quoted(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: quoted(item) for key, item in value.items()}
        if isinstance(value, list):
            return [quoted(item) for item in value]
        return SingleQuotedScalarString(value) if isinstance(value, str) and value in PLAIN_WORDS else value

    text = io.StringIO()
    YAML().dump(quoted(data), text)
    return text.getvalue()


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._values = 0
        self._yaml = YAML(typ="safe", pure=True)

    def read(self, content: bytes) -> Any:
        depth = 0
        for event in YAML(typ="safe", pure=True).parse(content):  # first, because composing recurses
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
            self._check_depth(event, depth)
        root = self._yaml.compose(content)
        return None if root is None else self._value(root, 0)

    def _fault(self, where: Any, message: str) -> InputError:
        return InputError(f"{self._path}, line {where.start_mark.line + 1}: {message}.")

    def _check_depth(self, where: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._fault(where, f"nested deeper than the limit of {MAX_DEPTH}")

    def _value(self, node: Node, depth: int) -> Any:
        self._check_depth(node, depth)
        self._values += 1
        if self._values > MAX_VALUES:
            raise self._fault(node, f"the file expands to more than the limit of {MAX_VALUES:,} values")
        if isinstance(node, ScalarNode):
            return self._scalar(node)
        if isinstance(node, SequenceNode) and node.tag == _TAG + "python/tuple":
            return tuple(self._value(item, depth + 1) for item in node.value)
        if node.tag == _ORDERED_PAIRS:
            return self._mapping(self._as_pairs(node), depth)
        if node.tag != _COLLECTION_TAGS[type(node)]:
            raise self._fault(node, f"the tag {node.tag} is not allowed")
        if isinstance(node, SequenceNode):
            return [self._value(item, depth + 1) for item in node.value]
        return self._mapping(node, depth)

    def _as_pairs(self, node: Node) -> MappingNode:
        """The Zoo saves a run's settings as a list that holds a list of [key, value]."""
        match node.value:
            case [SequenceNode(value=pairs)] if all(isinstance(p, SequenceNode) and len(p.value) == 2 for p in pairs):
                return MappingNode(_COLLECTION_TAGS[MappingNode], [tuple(pair.value) for pair in pairs])
        raise self._fault(node, "an OrderedDict must hold pairs")

    def _scalar(self, node: ScalarNode) -> Any:
        kind = str(node.tag).removeprefix(_TAG)
        if kind in ("str", "timestamp"):
            return node.value if node.style else PLAIN_WORDS.get(node.value, node.value)
        if kind.startswith("python/name:"):  # a class in those settings, which stays a name
            return kind.removeprefix("python/name:")
        if kind not in ("null", "bool", "int", "float"):
            raise self._fault(node, f"the tag {node.tag} is not allowed")
        try:
            return self._yaml.constructor.construct_object(node)
        except (ValueError, LookupError):
            raise self._fault(node, f"'{node.value}' is not a valid {kind}") from None

    def _mapping(self, node: Node, depth: int) -> Located:
        mapping, merged = Located(), []
        for key, value_node in node.value:
            if not isinstance(key, ScalarNode):
                raise self._fault(key, "a key must be a plain name")
            value = self._value(value_node, depth + 1)
            name = self._scalar(key) if key.tag == _TAG + "int" else key.value
            if key.tag == _TAG + "merge":
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(source, Located) for source in merged):
                    raise self._fault(key, "<< merges only mappings")
            elif name in mapping:
                raise self._fault(key, f"'{name}' is already set on line {mapping.lines[name]}; remove one")
            else:
                mapping[name], mapping.lines[name] = value, key.start_mark.line + 1
        for source in merged:
            for name in [name for name in source if name not in mapping]:
                mapping[name], mapping.lines[name] = source[name], source.lines[name]
        return mapping

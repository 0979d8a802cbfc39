"""YAML files, read within limits into plain data that remembers its lines."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import Composer
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.scalarstring import SingleQuotedScalarString

from touchline.base.errors import InputError

MAX_BYTES = 256_000
MAX_DEPTH = 32
MAX_VALUES = 100_000  # after aliases are expanded

_TAG = "tag:yaml.org,2002:"
_COLLECTION_TAGS: dict[type, str] = {MappingNode: _TAG + "map", SequenceNode: _TAG + "seq"}
_ORDERED_PAIRS = _TAG + "python/object/apply:collections.OrderedDict"
_UNKNOWN_ALIAS = "unknown alias"  # no tag in a file can hold a space
# The Zoo reads YAML 1.1, where these are booleans. As text, "no" would be true to an env.
_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}
PLAIN_WORDS: dict[str, bool | None] = {
    spelling: value
    for word, value in _BOOLEANS.items()
    for spelling in (word, word.title(), word.upper())
}
PLAIN_WORDS["None"] = None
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
        self.anchored: set[Any] = set()  # the keys whose values have an `&anchor`

    def put(self, key: Any, value: Any, line: int) -> None:
        """Set a key, and remember its line."""
        self[key] = value
        self.lines[key] = line


@dataclass(frozen=True)
class Flaw:
    """Stands where a value could not be read, so that only those who need it are refused."""

    message: str


def read_yaml(path: Path) -> Any:
    """Return a file's content, or raise an InputError for the first fault in it."""
    return flawless(read_with_flaws(path))


def flawless(value: Any) -> Any:
    """Return the value itself, or raise an InputError for the first `Flaw` in it."""
    if isinstance(value, Flaw):
        raise InputError(value.message)
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            flawless(item)
    return value


def read_with_flaws(path: Path) -> Any:
    """Return a file's content, with a `Flaw` for each bad value.

    Only broken syntax and the limits refuse the whole file.
    """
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
        raise InputError(_explain(error, path)) from None


def to_yaml(data: Any) -> str:
    """Return text that `read_yaml` turns back into `data`."""

    def quoted(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: quoted(item) for key, item in value.items()}
        if isinstance(value, list):
            return [quoted(item) for item in value]
        if isinstance(value, str) and value in PLAIN_WORDS:
            return SingleQuotedScalarString(value)
        return value

    text = io.StringIO()
    YAML().dump(quoted(data), text)
    return text.getvalue()


def _explain(error: YAMLError, path: Path) -> str:
    mark = getattr(error, "problem_mark", None)
    problem = getattr(error, "problem", None)
    if mark is None or problem is None:
        return f"{path} is not readable text ({str(error).splitlines()[0]}). Save it as UTF-8."
    message = f"{path}, line {mark.line + 1}: {problem}."
    for suspect, hint in _HINTS.items():
        if suspect in (mark.buffer or ""):
            return message + hint
    return message


def _is_pair(node: Node) -> bool:
    return isinstance(node, SequenceNode) and len(node.value) == 2


class _Composer(Composer):
    """Leaves an alias without an anchor for the reader to judge."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.parser.peek_event()
        if isinstance(event, AliasEvent) and event.anchor not in self.anchors:
            self.parser.get_event()
            return ScalarNode(_UNKNOWN_ALIAS, event.anchor, event.start_mark, event.end_mark)
        return super().compose_node(parent, index)


class _Reader:
    """Turns one file's nodes into data, and counts them against the limits."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._values = 0
        self._yaml = YAML(typ="safe", pure=True)
        self._yaml.Composer = _Composer

    def read(self, content: bytes) -> Any:
        # The nesting is checked first, because composing recurses.
        depth = 0
        for event in YAML(typ="safe", pure=True).parse(content):
            if isinstance(event, CollectionStartEvent):
                depth += 1
            elif isinstance(event, CollectionEndEvent):
                depth -= 1
            self._check_depth(event, depth)
        root = self._yaml.compose(content)
        return None if root is None else self._value(root, 0)

    def _flaw(self, where: Any, message: str) -> Flaw:
        return Flaw(f"{self._path}, line {where.start_mark.line + 1}: {message}.")

    def _check_depth(self, where: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            too_deep = f"nested deeper than the limit of {MAX_DEPTH}"
            raise InputError(self._flaw(where, too_deep).message)

    def _value(self, node: Node, depth: int) -> Any:
        self._check_depth(node, depth)
        self._values += 1
        if self._values > MAX_VALUES:
            too_many = f"the file expands to more than the limit of {MAX_VALUES:,} values"
            raise InputError(self._flaw(node, too_many).message)
        if isinstance(node, ScalarNode):
            return self._scalar(node)
        if isinstance(node, SequenceNode) and node.tag == _TAG + "python/tuple":
            return tuple(self._value(item, depth + 1) for item in node.value)
        if node.tag == _ORDERED_PAIRS:
            return self._ordered_pairs(node, depth)
        if node.tag != _COLLECTION_TAGS[type(node)]:
            return self._flaw(node, f"the tag {node.tag} is not allowed")
        if isinstance(node, SequenceNode):
            return [self._value(item, depth + 1) for item in node.value]
        return self._mapping(node.value, depth)

    def _ordered_pairs(self, node: Node, depth: int) -> Located | Flaw:
        """Read a run's settings as the Zoo saves them: a list that holds a list of pairs."""
        match node.value:
            case [SequenceNode(value=pairs)] if all(map(_is_pair, pairs)):
                return self._mapping([pair.value for pair in pairs], depth)
        return self._flaw(node, "an OrderedDict must hold pairs")

    def _scalar(self, node: ScalarNode) -> Any:
        kind = str(node.tag).removeprefix(_TAG)
        if kind in ("str", "timestamp"):
            return node.value if node.style else PLAIN_WORDS.get(node.value, node.value)
        if kind.startswith("python/name:"):  # a class in those settings, which stays a name
            return kind.removeprefix("python/name:")
        if kind == _UNKNOWN_ALIAS:
            return self._flaw(node, f"*{node.value} has no &{node.value} above it")
        if kind not in ("null", "bool", "int", "float"):
            return self._flaw(node, f"the tag {node.tag} is not allowed")
        try:
            # Not by `construct_object`, which takes a node that it has failed on for a cycle.
            constructor = self._yaml.constructor
            return constructor.yaml_constructors[node.tag](constructor, node)
        except (ValueError, LookupError):
            return self._flaw(node, f"'{node.value}' is not a valid {kind}")

    def _mapping(self, pairs: list[Any], depth: int) -> Located | Flaw:
        mapping = Located()
        merged: list[Located] = []  # in order of precedence
        for key, value_node in pairs:
            if not isinstance(key, ScalarNode):
                return self._flaw(key, "a key must be a plain name")
            value = self._value(value_node, depth + 1)
            name = self._scalar(key) if key.tag in (_TAG + "int", _UNKNOWN_ALIAS) else key.value
            if isinstance(name, Flaw):
                return name
            if key.tag == _TAG + "merge":
                sources = value if isinstance(value, list) else [value]
                for source in sources:
                    if isinstance(source, Flaw):
                        return source
                    if not isinstance(source, Located):
                        return self._flaw(key, "<< merges only mappings")
                merged = sources + merged  # as in the Zoo, a second `<<` wins over the first
            elif name not in mapping:
                mapping.put(name, value, key.start_mark.line + 1)
                if value_node.anchor:
                    mapping.anchored.add(name)
            elif value != mapping[name]:
                line = mapping.lines[name]
                repeat = f"'{name}' is already set on line {line}, to something else; remove one"
                mapping[name] = self._flaw(key, repeat)
        for source in merged:
            for name, value in source.items():
                if name not in mapping:
                    mapping.put(name, value, source.lines[name])
        return mapping

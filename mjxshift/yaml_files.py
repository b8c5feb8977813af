"""Reads the YAML and JSON files that users write."""

import dataclasses
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from mjxshift.errors import UsageError
from mjxshift.files import PathLike
from mjxshift.switch_words import TRUTHS, SwitchWord, as_truths, for_mode, holds_switch_words

MAX_BYTES = 16 * 2**20
MAX_VALUES = 2_000_000
"""Counted with aliases expanded, which is how a small file can stand for a huge one."""

_TASK_ARGUMENTS = ("env_kwargs", "make_kwargs", "task_kwargs")
_SWITCHES = ("relative_goal", "gray")


@dataclasses.dataclass(frozen=True)
class Document:
    """A file's content, which can say where each part of it stands. `node` is None for no file."""

    value: Any
    source: str
    node: Node | None = None

    def __getitem__(self, key: Any) -> "Document":
        found = None
        if isinstance(self.node, SequenceNode):
            found = self.node.value[key]
        elif isinstance(self.node, MappingNode):
            found = next((v for k, v in reversed(self.node.value) if k.value == key), None)
        return Document(self.value[key], self.source, found)

    def entries(self) -> list[tuple[str, "Document"]]:
        """Returns a mapping's parts by their keys as typed, so that `0.10` is not `0.1`."""
        pairs = self.node.value if isinstance(self.node, MappingNode) else []
        typed = {_reader().constructor.construct_object(key): (key, part) for key, part in pairs}
        return [
            (typed[key][0].value, Document(value, self.source, typed[key][1]))
            if key in typed
            else (str(key), Document(value, self.source))
            for key, value in self.value.items()
        ]

    @property
    def place(self) -> str:
        line = "" if self.node is None else f", line {self.node.start_mark.line + 1}"
        return f"{self.source}{line}"

    @property
    def text(self) -> str:
        """A single value as it was typed, so that the name `0.10` does not become `0.1`."""
        return self.node.value if isinstance(self.node, ScalarNode) else str(self.value)

    @property
    def has_anchor(self) -> bool:
        return self.node is not None and any(part.anchor for part in _parts(self.node, True))

    def included(self, key: str) -> "Document":
        """Returns a part of an experiment card, which is written inline or as a path.

        The path starts at the root of the card's repository: at some folder above the card.
        """
        part = self[key]
        if not isinstance(part.value, str):
            return part
        for folder in (*Path(self.source).resolve().parents, Path()):
            if (folder / part.value).is_file():
                return read_yaml(folder / part.value)
        raise part.error(f"there is no file {part.value} here or in a folder above this card.")

    def error(self, message: str) -> UsageError:
        return UsageError(f"{self.place}: {message}")


def read_yaml(path: PathLike) -> Document:
    """Loads YAML 1.2, of which JSON is a part, without running anything that it names.

    YAML 1.1's `yes`, `no`, `on` and `off` are truth values where one is expected. Among a task's
    arguments they are left as `SwitchWord`s, since only the task can tell.
    """
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    yaml = _reader()
    try:
        node = yaml.compose(content)
        if node is None:
            raise UsageError(f"{path} is empty.")
        if _size(node, {}) > MAX_VALUES:
            raise UsageError(f"With its aliases expanded, {path} has over {MAX_VALUES:,} values.")
        value = yaml.constructor.construct_document(node)
        return Document(_with_truths(value), str(path), node)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = " ".join(str(error.problem or error.context).split(" with value ")[0].split())
        hint = " Indent with spaces, not tabs." if "'\\t'" in problem else ""
        if "\N{NO-BREAK SPACE}".encode() in content:
            hint += " The file has no-break spaces, as pasted text may; retype them."
        raise UsageError(
            f"{path}, line {mark.line + 1}, column {mark.column + 1}: {problem}.{hint}"
        ) from error
    except YAMLError as error:
        reason = str(error).splitlines()[0]
        raise UsageError(f"{path} is not UTF-8 text ({reason}). Save it as UTF-8.") from error
    except RecursionError as error:
        raise UsageError(f"{path} is nested too deeply, or an alias contains itself.") from error
    except UsageError:
        raise
    except (ValueError, TypeError) as error:
        raise UsageError(f"{path} has a value that cannot be read: {error}.") from error


def read_value(text: str) -> Any:
    """Reads one value as it is typed on a command line. It may hold `SwitchWord`s."""
    try:
        return _reader().load(text)
    except (YAMLError, ValueError, TypeError, RecursionError):
        raise UsageError(f"cannot read the value {text!r}.") from None


class _WordConstructor(SafeConstructor):
    def construct_text(self, node: ScalarNode) -> Any:
        text = self.construct_yaml_str(node)
        return SwitchWord(text) if node.style is None and text in TRUTHS else text


_WordConstructor.add_constructor("tag:yaml.org,2002:str", _WordConstructor.construct_text)


def _reader() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _WordConstructor
    return yaml


def _with_truths(value: Any) -> Any:
    """Outside switches, shifts' parameters and tasks' arguments, a word is a name."""
    if not holds_switch_words(value):
        return value
    if isinstance(value, list):
        return [_with_truths(part) for part in value]
    if not isinstance(value, dict):
        return str(value)
    read = {}
    for key, part in value.items():
        if key in _SWITCHES:
            part = as_truths(part)
        elif key in ("params", "schedule") and isinstance(part, dict):
            from shifts.registry import MODES

            part = for_mode(
                part, MODES.get(str(value.get("target")), {}).get(str(value.get("mode")))
            )
        elif key not in _TASK_ARGUMENTS:
            part = _with_truths(part)
        read[_with_truths(key)] = part
    return read


def _parts(node: Node, with_itself: bool = False) -> list[Node]:
    parts = [node] if with_itself else []
    if isinstance(node, MappingNode):
        return parts + [part for pair in node.value for part in pair]
    return parts + (node.value if isinstance(node, SequenceNode) else [])


def _size(node: Node, known: dict[int, int]) -> int:
    if id(node) not in known:
        known[id(node)] = 1 + sum(_size(part, known) for part in _parts(node))
    return known[id(node)]

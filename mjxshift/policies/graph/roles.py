"""Works out which of an ONNX model's inputs are its memory, and which output is the action.

The format says neither, so this goes by the graph and by exporters' conventions.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mjxshift.errors import UsageError
from mjxshift.policies.graph.arranging import ARRANGING
from mjxshift.policies.graph.folding import FoldedModel
from mjxshift.policies.graph.recurrent import RECURRENT

_TIMES = {"in", "ins", "input", "out", "outs", "output", "next", "new", "prev", "previous", "old"}
_ACTION = re.compile(r"\b(actions?|act)\b")
_NO_ACTION = re.compile(
    r"\b(values?|vf|critic|logp|logprobs?|log probs?|neglogp\w*|(log)?std\w*|sigmas?|var(iance)?"
    r"|entropy|shape)\b"
)
_STATE = re.compile(r"\b([hc][xs]?|hidden|cell|states?|memory|carry|rnn|lstm|gru|recurrent)\b")
# What exporters call an input that nobody has named.
_UNNAMED = re.compile(r"onnx::.*|(args?|in|input|var)?[\d_.:]*")
_FIRST_STATE = 5
"""The place of the first state among a recurrent operator's inputs."""


class Memory(NamedTuple):
    """Pairs of an input and the output that it gets next, and what is uncertain about them."""

    pairs: dict[str, str]
    caveats: list[str]


def find_memory(model: FoldedModel, outputs: Sequence[str]) -> Memory:
    """Goes by the recurrent operators, then by names such as `h_in` and `h_out`, then by order."""
    inputs = [port.name for port in model.ports]
    # Beside one that is named `actions` and no more, `last_action_out` may be a state.
    actions = [name for name in outputs if _ACTION.fullmatch(_words(name))]
    actions = actions or [name for name in outputs if _ACTION.search(_words(name))]
    outputs = [name for name in outputs if name not in actions]
    sizes = {name: shape.size for name, shape in model.shapes.items()}
    pairs: dict[str, str] = {}

    def pair(old: str, new: str) -> None:
        is_free = old not in pairs and new not in pairs.values() and len(pairs) + 1 < len(inputs)
        if is_free and sizes.get(new, sizes[old]) == sizes[old]:
            pairs[old] = new

    for new in outputs:
        if len(found := _states_behind(model, new) & set(inputs)) == 1:
            pair(found.pop(), new)
    for old in inputs:
        for new in outputs:
            if _stem(old) == _stem(new) not in ("", "obs", "observation"):
                pair(old, new)
    named, is_recurrent = len(pairs), any(node.op in RECURRENT for node in model.nodes)
    for old in inputs[1:]:
        if sizes[old] > 1 and (
            is_recurrent or _STATE.search(_words(old)) or _UNNAMED.fullmatch(old)
        ):
            for new in outputs:
                is_alike = new in sizes and model.shapes[new].shape == model.shapes[old].shape
                if is_alike and old in model.sources(new) and new != model.outputs[0]:
                    pair(old, new)
    caveats = []
    if guessed := list(pairs.items())[named:]:
        caveats.append(
            "The model's names do not say which output each input gets at the next step, so they "
            f"are paired in order: {', '.join(f'{old!r} gets {new!r}' for old, new in guessed)}. "
            "To be sure, export it with names such as h_in and h_out."
        )
    return Memory({name: pairs[name] for name in inputs if name in pairs}, caveats)


def _states_behind(model: FoldedModel, output: str) -> set[str]:
    """Returns what the recurrent operators whose last states make up `output` begin with."""
    found: set[str] = set()
    parts = _origins(model, output)
    for node in model.nodes:
        if node.op in RECURRENT:
            for first, last in zip(node.inputs[_FIRST_STATE:], node.outputs[1:], strict=False):
                found |= _origins(model, first) if last in parts else set()
    return found


def _origins(model: FoldedModel, name: str) -> set[str]:
    """Returns the values of which `name` is only a rearrangement."""
    names = {name}
    for node in reversed(model.nodes):
        if (node.op in ARRANGING or node.op in ("Identity", "Cast")) and names & set(node.outputs):
            names |= set(filter(None, node.inputs))
    return names


def find_action(model: FoldedModel, outputs: Sequence[str], rows: int) -> str:
    """Chooses among the outputs that are no memory. `rows` is the size of the batch."""
    words = {name: _words(name) for name in outputs}
    possible = [name for name in outputs if not _NO_ACTION.search(words[name])]
    named = [name for name in possible if _ACTION.search(words[name])]
    # Values and log-probabilities are single floats.
    larger = [
        name
        for name in outputs
        if (shape := model.shapes.get(name)) is None or shape.size > rows or shape.dtype.kind != "f"
    ]
    for chosen in (
        larger if len(outputs) == 1 else [],
        [name for name in named if "deterministic" in words[name]],
        [name for name in named if _ACTION.fullmatch(words[name])],
        named,
        possible,
    ):
        if len(chosen) == 1:
            return chosen[0]
    if _is_actor_critic(model, outputs):
        return outputs[0]
    if len(chosen := [name for name in larger if name in possible]) == 1:
        return chosen[0]
    shown = [f"{n!r} {model.shapes[n].shape if n in model.shapes else ''}".strip() for n in outputs]
    raise UsageError(
        f"It does not show which of its outputs is the action: {', '.join(shown)}. Name it with "
        "`mjxshift import --action NAME`, or as `action` of `import_policy`."
    )


def _is_actor_critic(model: FoldedModel, outputs: Sequence[str]) -> bool:
    """Stable-Baselines3's policies give the action, a value and the action's log-probability."""
    if len(outputs) != 3:
        return False
    if outputs[0] not in model.shapes:
        return True  # It cannot be computed, and its refusal says why.
    ranks = [model.shapes[name].ndim if name in model.shapes else None for name in outputs[1:]]
    weights = {k for k, array in model.arrays.items() if array.ndim == 2 and array.size > 1}
    action, value, log_probability = (model.sources(name) & weights for name in outputs)
    return ranks == [2, 1] and action <= log_probability and bool(value - log_probability)


def _words(name: str) -> str:
    """`nextHidden_0:0` gives "next hidden 0"; TensorFlow ends every name in `:0`."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", name.removesuffix(":0"))).lower()


def _stem(name: str) -> str:
    """Returns a name without what tells an input from an output."""
    words = re.sub(r"^([hc]) ?[0n]$", r"\1", _words(name)).split()
    stem = " ".join(word for word in words if word not in _TIMES)
    return stem if re.search("[a-z]", stem) else ""

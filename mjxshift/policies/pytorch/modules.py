"""A PyTorch module, in Python or in TorchScript, as a `GraphPolicy`."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_unflatten

from mjxshift.errors import UsageError
from mjxshift.policies.graph.policy import GraphPolicy
from mjxshift.policies.pytorch.attributes import Attributes, ModuleMemory, state_digest
from mjxshift.policies.pytorch.calling import Call, call_of, own_shape
from mjxshift.policies.pytorch.conversion import TOLERANCE, check, probes, recorded
from mjxshift.policies.pytorch.recorder import BRANCHES, refusal
from mjxshift.policies.torch_modules import TorchModules, as_numpy, cause_of, float_types


def module_policy(module: torch.nn.Module, shapes: Any, example: Sequence[Any] = ()) -> GraphPolicy:
    """Returns the module's policy, checked against it, or raises `UsageError`.

    `shapes` are those of one observation; with None the module must show them. `example` holds the
    arguments that it was exported with.
    """
    # What `torch.compile` returns would compile anew for each shape that is tried.
    module, entry = getattr(module, "_orig_mod", module), None
    with borrowed(module) as original:
        if shapes is None:
            shapes = own_shape(module, example)
        elif isinstance(shapes, Mapping):
            entry = _only_entry(module, shapes, example)
            shapes = shapes if entry is None else shapes[entry]
        episodes = probes(shapes)
        policy = _converted(call_of(module, episodes[0][0], example), original, episodes)
    return policy if entry is None else policy.replace(obs_keys=(entry,))


@contextlib.contextmanager
def borrowed(module: torch.nn.Module) -> Iterator[Attributes]:
    """Within it the module is in evaluation mode, and any failure is a `UsageError`."""
    if any(map(torch.nn.parameter.is_lazy, (*module.parameters(), *module.buffers()))):
        raise refusal("has lazy layers without weights; call it once first")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            torch.no_grad(),
            # Its LSTM is one opaque operator, and takes an input of the wrong size without a word.
            torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
            TorchModules(module).evaluating(),
        ):
            original = Attributes(module)
            try:
                yield original
            finally:
                original.restore()
    except UsageError:
        raise
    except Exception as error:
        raise refusal(f"cannot be converted: {cause_of(error).rstrip('.')}") from error


def _only_entry(module: Any, shapes: Mapping[str, Any], example: Sequence[Any]) -> str | None:
    """Returns None if the module takes the whole dict."""
    obs, taken = probes(shapes, 1)[0][0], []
    for entry in (None, *obs):
        with contextlib.suppress(UsageError):
            call_of(module, obs if entry is None else obs[entry], example)
            if entry is None:
                return None
            taken.append(entry)
    if len(taken) > 1:
        raise refusal(f"takes each of the entries {taken}. Name one, as `observation`")
    return taken[0] if taken else None


def _converted(call: Call, original: Attributes, episodes: list[list[Any]]) -> GraphPolicy:
    module = call.module
    # TorchScript turns a tensor into a list without an operator.
    graphs = [one.inlined_graph for one in module.modules() if _has_script(one)]
    if any(graph.findAllNodes("prim::tolist") for graph in graphs):
        raise refusal(BRANCHES)

    def play(episode: list[Any]) -> list[Any]:
        state, actions = tree_map(torch.clone, call.state), []
        for obs in episode:
            action, state = call(obs, state)
            actions.append(as_numpy(action).copy())
        return actions

    memory = ModuleMemory(module, original, lambda: play(episodes[2][:3]))
    initial, structure = tree_flatten((memory.initial, call.state))

    def step(obs: Any, tensors: list[torch.Tensor]) -> Any:
        held, state = tree_unflatten(tensors, structure)
        memory.set(held)
        action, state = call(obs, state)
        return action, tree_leaves((memory.get(), state))

    def from_the_start(episode: list[Any]) -> list[Any]:
        memory.begin()
        return play(episode)

    policy = recorded(step, episodes[2][0], initial, lambda: state_digest(module))
    rounding = [16 * torch.finfo(dtype).eps for dtype in float_types(module)]
    check(policy, from_the_start, episodes, max([TOLERANCE, *rounding]))
    return policy


def _has_script(module: torch.nn.Module) -> bool:
    return isinstance(module, torch.jit.ScriptModule) and module._c._has_method("forward")

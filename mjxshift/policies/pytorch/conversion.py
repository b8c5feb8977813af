"""Records one step of a PyTorch policy as a graph, and checks the graph against its source."""

import itertools
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from mjxshift.fingerprints import fingerprint
from mjxshift.policies.graph.graph import PolicyGraph, Port
from mjxshift.policies.graph.policy import GraphPolicy
from mjxshift.policies.probes import TOLERANCE, actions_on, check_same, one_by_one
from mjxshift.policies.pytorch.recorder import RANDOM, Recorder, refusal
from mjxshift.policies.pytorch.tape import Tape, type_name
from mjxshift.policies.torch_modules import HiddenStateError

Step = Callable[[Any, list[torch.Tensor]], tuple[torch.Tensor, Sequence[torch.Tensor]]]
"""From one observation and the memory to the action and the next memory, all as tensors."""


def recorded(
    step: Step, obs: Any, initial: Sequence[torch.Tensor], state: Callable[[], Any]
) -> GraphPolicy:
    """Returns the policy that `step` computes from the memory `initial` on.

    The same call is recorded twice. If the graphs agree, and so does all else that the source
    holds, of which `state` gives a digest, then every later call computes that graph too.
    """
    tapes, policies, states = [Tape(), Tape(), Tape()], [], []
    generators = _generators()
    for earlier, tape in itertools.pairwise(tapes):
        policies.append(_record(step, obs, initial, Recorder(tape, earlier)))
        states.append(state())
    if generators != _generators():
        raise refusal(RANDOM)
    first, second = (fingerprint(policy).digest for policy in policies)
    if first != second or states[0] != states[1]:
        raise HiddenStateError(
            "The module changes from call to call in more than its memory, as with a counter, a "
            "list or a random generator; hold what it remembers in buffers that a method `reset` "
            "clears."
        )
    return policies[0]


def _generators() -> Any:
    return random.getstate(), [np.asarray(part).tolist() for part in np.random.get_state()]


def _record(
    step: Step, obs: Any, initial: Sequence[torch.Tensor], recorder: Recorder
) -> GraphPolicy:
    tape, ports = recorder.tape, []

    def port(name: str, tensor: torch.Tensor) -> torch.Tensor:
        ports.append(Port(name, tuple(tensor.shape), type_name(tensor.dtype)))
        tape.bind(tensor, name)
        return tensor

    keys = tuple(obs) if isinstance(obs, Mapping) else ()
    seen = {key: port(f"obs_{key}", torch.tensor(obs[key])) for key in keys}
    given = seen or port("obs", torch.tensor(obs))
    memory = [port(f"memory{n}", torch.zeros_like(part)) for n, part in enumerate(initial)]
    # A graph's memory begins as zeros, so it holds the difference from the first.
    offsets = [part if part.any() else None for part in initial]
    with recorder.recording():
        memory = [m if o is None else m + o for m, o in zip(memory, offsets, strict=True)]
        action, after = step(given, memory)
        after = [m if o is None else m - o for m, o in zip(after, offsets, strict=True)]
        recorder.varies((action, after))
    reads = [
        tape.read(action),
        *(tape.read(a, b.dtype) for a, b in zip(after, initial, strict=True)),
    ]
    outputs = [tape.add("Identity", name) for name in reads]
    pairs = tuple((f"memory{n}", name) for n, name in enumerate(outputs[1:]))
    graph = PolicyGraph.of(tape.nodes, ports, outputs, tape.arrays)
    return GraphPolicy(graph, tuple(action.shape), pairs, keys)


def check(
    policy: GraphPolicy,
    play: Callable[[list[Any]], Sequence[Any]],
    observations: Any,
    tolerance: float = TOLERANCE,
) -> None:
    """Takes `probes`. `play` returns the source's own actions on the observations of an episode."""
    expected = np.array([play(episode) for episode in one_by_one(observations)])
    problem = "The converted policy's actions differ from its source's by {}."
    check_same(actions_on(policy, observations), expected, problem, tolerance)

"""Records one step of a PyTorch policy as a graph, and checks the graph against its source."""

import itertools
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import torch

from mjxshift.errors import UsageError
from mjxshift.fingerprints import fingerprint
from mjxshift.policies.graph.graph import PolicyGraph, Port
from mjxshift.policies.graph.policy import GraphPolicy
from mjxshift.policies.pytorch.recorder import RANDOM, Recorder, refusal
from mjxshift.policies.pytorch.tape import Tape, type_name
from mjxshift.policies.torch_modules import HiddenStateError

Step = Callable[[Any, list[torch.Tensor]], tuple[torch.Tensor, Sequence[torch.Tensor]]]
"""From one observation and the memory to the action and the next memory, all as tensors."""

_SCALES = (0.01, 0.1, 1, 1, 3, 10)
_STEPS = 6
# Float32 sums in another order differ by about 1e-6; a wrong layer is off by order one.
TOLERANCE = 1e-3


def probes(shapes: Any, steps: int = _STEPS) -> list[list[Any]]:
    """Returns episodes of random observations, each at another scale. Whole numbers are 0 or 1,
    which any discrete space has, and bytes are any."""
    generator = np.random.default_rng(0)

    def draw(part: Any, scale: float) -> np.ndarray:
        if np.issubdtype(part.dtype, np.floating):
            return np.asarray(scale * generator.normal(size=part.shape), np.float32)
        return generator.integers(
            256 if part.dtype == np.uint8 else 2, size=part.shape, dtype=part.dtype
        )

    def observation(scale: float) -> Any:
        return jax.tree.map(lambda part: draw(part, scale), shapes)

    return [[observation(scale) for _ in range(steps)] for scale in _SCALES]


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
    episodes: list[list[Any]],
    tolerance: float = TOLERANCE,
) -> None:
    """`play` returns the source's own actions on the observations of one episode."""
    expected = np.array([play(episode) for episode in episodes])
    stacked = [jax.tree.map(lambda *parts: np.stack(parts), *episode) for episode in episodes]
    found = _play(policy, jax.tree.map(lambda *parts: np.stack(parts), *stacked))
    found = np.asarray(found).reshape(expected.shape)
    if expected.dtype.kind != "f":
        # Rounding may tip a choice between two logits that are all but equal.
        agrees = np.mean(found == expected) > 0.95
    else:
        sizes = np.abs(np.where(np.isfinite(expected), expected, 0)).reshape(len(episodes), -1)
        agrees = all(
            np.allclose(one, other, 0, tolerance * max(size.max(), 1), equal_nan=True)
            for one, other, size in zip(found, expected, sizes, strict=True)
        )
    if not agrees:
        worst = np.abs(np.nan_to_num(found.astype(float) - expected, nan=np.inf)).max()
        raise UsageError(f"The converted policy's actions differ from its source's by {worst:.2g}.")


@jax.jit
def _play(policy: GraphPolicy, episodes: Any) -> jax.Array:
    def step(memory: Any, obs: Any) -> tuple[Any, Any]:
        return policy.act(obs, memory, None)[::-1]

    return jax.vmap(lambda episode: jax.lax.scan(step, policy.start(None), episode)[1])(episodes)

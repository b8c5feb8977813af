"""A small convolutional network with a GRU, over pictures and other entries of an observation.

Each convolution's stride is its width, which makes it one matrix product. On a CPU that trains
many times faster than XLA's own convolution.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.policies.mlp import init_dense

Layers = Mapping[str, Mapping[str, Any]]
"""The `kernel` and the `bias` of each layer, by name."""

_PATCH, _LAST_SIDE, _SPOTLIGHTS = 4, 4, 2
_WHOLE = ""


class ObservationEntry(NamedTuple):
    """One entry of the observation. A choice has `options`, which begin at `first`."""

    name: str
    shape: tuple[int, ...]
    options: int = 0
    first: int = 0

    @property
    def is_picture(self) -> bool:
        return len(self.shape) == 3

    @property
    def width(self) -> int:
        """Its channels or, if it is no picture, its numbers."""
        return self.shape[-1] if self.is_picture else self.options or math.prod(self.shape)


def entries_of(space: gymnasium.Space) -> tuple[ObservationEntry, ...]:
    """An entry with three axes is a picture, (height, width, channels)."""
    parts = dict(space) if isinstance(space, gymnasium.spaces.Dict) else {_WHOLE: space}
    entries = []
    for name, part in sorted(parts.items()):
        if isinstance(part, gymnasium.spaces.Discrete):
            entries.append(ObservationEntry(name, (), int(part.n), int(part.start)))
        elif part.shape is None:
            raise UsageError(f"The observation's entry {name!r} must be an array, not {part}.")
        else:
            entries.append(ObservationEntry(name, part.shape))
    sizes = {entry.name: entry.shape[:2] for entry in entries if entry.is_picture}
    if len(set(sizes.values())) > 1:
        raise UsageError(f"All pictures of an observation must have one size; here are {sizes}.")
    return tuple(entries)


class Inputs(NamedTuple):
    """A batch of n observations as floats.

    Attributes:
        planes: for each channel of each picture, (n, rows, columns, the pixels of a patch).
        context: (n, numbers), all other entries.
    """

    planes: list[jax.Array]
    context: jax.Array

    def scaled(self, mean: Any, std: Any, clip: float) -> "Inputs":
        """`mean` and `std` have an entry for each plane, and then one for each other number."""
        count = len(self.planes)
        planes = [(plane - mean[i]) * (1 / std[i]) for i, plane in enumerate(self.planes)]
        context = (self.context - mean[count:]) / std[count:]
        return jax.tree.map(lambda part: jnp.clip(part, -clip, clip), Inputs(planes, context))

    def samples(self) -> jax.Array:
        """Returns (n, planes + numbers), with another pixel of each observation."""
        rows = np.arange(len(self.context))
        flat = [plane.reshape(len(rows), -1) for plane in self.planes]
        return jnp.column_stack([*(x[rows, rows * 37 % x.shape[1]] for x in flat), self.context])


def inputs_of(entries: tuple[ObservationEntry, ...], obs: Any) -> Inputs:
    """Takes observations with one leading axis."""
    planes, numbers = [], []
    for entry in entries:
        part = jnp.asarray(obs[entry.name] if isinstance(obs, Mapping) else obs)
        if entry.is_picture:
            planes += [_plane(part[..., channel]) for channel in range(entry.width)]
        elif entry.options:
            numbers.append(jax.nn.one_hot(part - entry.first, entry.options))
        else:
            numbers.append(part.reshape(len(part), -1).astype(float))
    return Inputs(planes, jnp.concatenate([jnp.zeros((len(part), 0)), *numbers], 1))


def _plane(pixels: jax.Array) -> jax.Array:
    patches = _patches(pixels[..., None], _PATCH).astype(float)
    if pixels.dtype == np.uint8:
        return patches / 255
    # Depth runs from centimetres to the horizon, and what is near matters most.
    return jnp.copysign(jnp.log(1 + abs(patches)), patches)


def _patches(x: jax.Array, side: int) -> jax.Array:
    """Makes (n, rows, columns, channels) `side` times smaller and `side` squared times deeper."""
    count, rows, columns, depth = x.shape
    x = jnp.pad(x, ((0, 0), (0, -rows % side), (0, -columns % side), (0, 0)))
    x = x.reshape(count, -(-rows // side), side, -(-columns // side), side * depth)
    return x.swapaxes(2, 3).reshape(count, x.shape[1], x.shape[3], -1)


def init_layers(
    key: jax.Array,
    entries: tuple[ObservationEntry, ...],
    outputs: int,
    channels: int,
    width: int,
    recalls_action: bool,
) -> Layers:
    """Returns first weights; `channels` is the convolutions' size and `width` the GRU's."""
    pictures = [entry for entry in entries if entry.is_picture]
    planes = sum(entry.width for entry in pictures)
    features = context = sum(entry.width for entry in entries) - planes
    shapes = {}
    if pictures:
        if context:
            shapes["spotlights"] = context, _SPOTLIGHTS * (planes + 1)
            planes += _SPOTLIGHTS
        shapes["convolution0"] = planes * _PATCH**2, channels
        grid, stage = -(-np.array(pictures[0].shape[:2]) // _PATCH), 1
        while grid.max() > _LAST_SIDE:
            shapes[f"convolution{stage}"] = 4 * channels, channels
            grid, stage = -(-grid // 2), stage + 1
        features += int(grid.prod()) * channels
    shapes |= {
        "trunk": (features, width),
        "gru_input": (width, 3 * width),
        "gru_state": (width, 3 * width),
        "neck": (2 * width, width),
        "head": (width, outputs),
    }
    if recalls_action:
        shapes["gru_action"] = outputs, 3 * width
    gains = {"spotlights": 0.5, "gru_input": 1, "gru_state": 1, "gru_action": 0.5, "head": 0.05}
    return init_dense(key, shapes, gains)


def perceive(layers: Layers, inputs: Inputs) -> tuple[jax.Array, jax.Array]:
    """The part that needs no memory. Returns features, and what they add to the GRU's gates."""
    planes, features = inputs
    if planes:
        x, stage = jnp.concatenate([*planes, *_spotlights(layers, inputs)], -1), 0
        while (name := f"convolution{stage}") in layers:
            x = jax.nn.relu(_dense(layers[name], _patches(x, 2) if stage else x))
            stage += 1
        features = jnp.concatenate([x.reshape(len(x), -1), features], 1)
    features = jax.nn.relu(_dense(layers["trunk"], features))
    return features, _dense(layers["gru_input"], features)


def _spotlights(layers: Layers, inputs: Inputs) -> list[jax.Array]:
    """Further planes, whose 1 x 1 filters the context chooses: a goal lights up its own pixels."""
    if "spotlights" not in layers:
        return []
    filters = _dense(layers["spotlights"], inputs.context).T
    return [
        jax.nn.relu(bias + sum(w * plane for w, plane in zip(weights, inputs.planes, strict=True)))
        for bias, *weights in filters.reshape(_SPOTLIGHTS, len(inputs.planes) + 1, -1, 1, 1, 1)
    ]


def with_action(layers: Layers, gates: jax.Array, last_action: jax.Array) -> jax.Array:
    return gates + _dense(layers["gru_action"], last_action) if "gru_action" in layers else gates


def remember(layers: Layers, hidden: jax.Array, gates: jax.Array) -> jax.Array:
    """One step of the GRU."""
    seen = jnp.split(gates, 3, -1)
    held = jnp.split(_dense(layers["gru_state"], hidden), 3, -1)
    # The offset makes an untrained network hold on to its state.
    reset, keep = jax.nn.sigmoid(seen[0] + held[0]), jax.nn.sigmoid(seen[1] + held[1] + 1)
    return keep * hidden + (1 - keep) * jnp.tanh(seen[2] + reset * held[2])


def decide(layers: Layers, features: jax.Array, hidden: jax.Array) -> jax.Array:
    joined = jnp.concatenate([features, hidden], -1)
    return _dense(layers["head"], jax.nn.relu(_dense(layers["neck"], joined)))


def _dense(layer: Mapping[str, Any], x: jax.Array) -> jax.Array:
    # A GPU's default would round the inputs to 10 bits, and so change the policy.
    flat = jnp.dot(x.reshape(-1, x.shape[-1]), layer["kernel"], precision="highest")
    return (flat + layer["bias"]).reshape(*x.shape[:-1], -1)

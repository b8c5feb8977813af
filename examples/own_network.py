"""Evaluates a network of your own, and saves it as a policy file.

A small Flax network learns to balance a pole by imitating a hand-written controller. It is
evaluated before and after that, and once more from its file. Run it from any folder:

    python examples/own_network.py

A PyTorch network goes in the same way: pass the `torch.nn.Module` itself to `evaluate`, which
converts it to JAX, and save it with `save_policy(import_policy(module, TASK), path)`. In either
library, any scaling of the observation must be a part of the network.
"""

import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn

import mjxshift

TASK = "InvertedPendulum-v5"
# The observation is the cart's position, the pole's angle, and the speeds of both.
GAINS = jnp.array([0.3, 5.0, 0.5, 0.7])
SPREAD = jnp.array([0.5, 0.1, 0.5, 0.5])

DELAY = {"target": "latency", "mode": "fixed", "params": {"steps": 4}}
NOISE = {"target": "observation", "mode": "gauss", "params": {"sigma": 0.01}}
GRID = {
    "grid": [
        {"name": "nominal"},
        {"name": "sensor noise", "shifts": [NOISE]},
        {"name": "action delay", "shifts": [DELAY]},
    ]
}


class Network(nn.Module):
    """Maps one observation to one action; mjxshift adds the batch."""

    @nn.compact
    def __call__(self, obs: jax.Array) -> jax.Array:
        return nn.Dense(1)(nn.tanh(nn.Dense(32)(obs / SPREAD)))


def imitate(network: Network, weights: Any) -> Any:
    """Stands in for your own training, or for loading your weights."""
    observations = SPREAD * jax.random.normal(jax.random.key(0), (512, 4))
    actions = (observations @ GAINS)[:, None]
    optimizer = optax.adam(0.01)

    @jax.jit
    def descend(weights: Any, moments: Any) -> tuple[Any, Any]:
        error = jax.grad(lambda w: jnp.mean((network.apply(w, observations) - actions) ** 2))
        updates, moments = optimizer.update(error(weights), moments)
        return optax.apply_updates(weights, updates), moments

    moments = optimizer.init(weights)
    for _ in range(300):
        weights, moments = descend(weights, moments)
    return weights


def show(label: str, policy: tuple[Network, Any] | Path) -> None:
    result = mjxshift.evaluate(TASK, policy, GRID)
    print(f"{label:14}", *(f"{row['return_mean']:14.1f}" for row in result.metrics.values()))


def main() -> None:
    print("Mean return, which is the number of steps that the pole stays up (at most 1000):")
    print(f"{'':14}", *(f"{condition['name']:>14}" for condition in GRID["grid"]))
    network = Network()
    weights = network.init(jax.random.key(0), jnp.zeros(4))
    show("untrained", (network, weights))
    weights = imitate(network, weights)
    show("trained", (network, weights))

    with tempfile.TemporaryDirectory() as folder:
        # The file opens without the class above, so `mjxshift evaluate --policy` takes it too.
        file = Path(folder, "pole.safetensors")
        mjxshift.save_policy((network, weights), file, task=TASK)
        show("from its file", file)


if __name__ == "__main__":
    main()

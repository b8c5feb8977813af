"""Tells one policy from another."""

import dataclasses
import hashlib
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import interruptible
from mjxshift.fingerprints import digest_of, fingerprint, program_digest
from mjxshift.policies.files import ARCHITECTURES
from mjxshift.policies.frame_stack import FrameStackPolicy
from mjxshift.policies.graph.policy import GraphPolicy
from mjxshift.policies.host import HostPolicy, evaluating
from mjxshift.policies.mlp import MlpPolicy
from mjxshift.policies.policy import Policy
from shifts.draws import KEY_SHAPE
from shifts.spaces import shapes_in

_PROBES, _PROBE_STEPS = 16, 3


@dataclasses.dataclass(frozen=True)
class PolicyIdentity:
    """A policy's digest, and how far it can be trusted.

    Attributes:
        exact: whether it is of weights or of a traced program, and so differs only if they do.
        hidden: the types of the objects in host code whose content cannot be read.
    """

    digest: str
    exact: bool = True
    hidden: tuple[str, ...] = ()


def policy_identity(policy: Policy, observations: gymnasium.Space) -> PolicyIdentity:
    """`policy` has been fitted to a task with these observations."""
    if is_stored(policy):
        return PolicyIdentity(_weights_digest(policy))

    def step(policy: Policy, obs: Any, memory: Any, key: jax.Array) -> Any:
        return policy.start(key), policy.act(obs, memory, key)

    weights = jax.tree.map(jnp.asarray, policy)
    memory = jax.eval_shape(weights.start, KEY_SHAPE)
    if program := program_digest(step, weights, shapes_in(observations), memory, KEY_SHAPE):
        return PolicyIdentity(digest_of(program, fingerprint(jax.tree.leaves(weights)).digest))
    # Host code may also read what no object holds, such as a file. Its actions show that.
    with interruptible(), evaluating(policy):
        answers = fingerprint(_answers(policy, observations)).digest
    code = fingerprint(policy.replace(modules=None) if isinstance(policy, HostPolicy) else policy)
    return PolicyIdentity(digest_of(code.digest, answers), False, code.hidden)


def is_stored(policy: Policy) -> bool:
    """Whether a file can hold the policy, whose digest is then the same in every version."""
    return type(policy) in ARCHITECTURES.values()


def has_digest(policy: Policy, digest: str) -> bool:
    """Whether a policy from a file, fitted to some task, has that digest."""
    network = policy.network if isinstance(policy, FrameStackPolicy) else policy
    fittings = [policy, network]
    if isinstance(network, MlpPolicy):
        fittings += [network.replace(answer=answer) for answer in ("index", "one_hot", "level")]
    return digest in map(_weights_digest, fittings)


def _weights_digest(policy: Policy) -> str:
    if isinstance(policy, GraphPolicy):
        # These follow from the task, or are the entry that a result names.
        keys = policy.obs_keys if len(policy.obs_keys) > 1 else ()
        policy = policy.replace(action_shape=(), obs_keys=keys, choices=(), first=())
    leaves, structure = jax.tree.flatten(policy)
    digest = hashlib.sha256(str(structure).encode())
    for leaf in leaves:
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()[:16]


def _answers(policy: Policy, observations: gymnasium.Space) -> Any:
    """Returns the actions on fixed observations; a memory is carried over some steps."""
    random, key = np.random.default_rng(0), jnp.zeros(2, np.uint32)
    first = jax.tree.map(jnp.asarray, policy.start(key))
    steps = _PROBE_STEPS if jax.tree.leaves(first) else 1
    episodes = 1 if getattr(policy, "keeps_state", False) else _PROBES
    probes = jax.tree.map(
        lambda part: random.uniform(-0.5, 1.5, (episodes, steps, *part.shape)).astype(part.dtype),
        shapes_in(observations),
    )

    def step(memory: Any, obs: Any) -> tuple[Any, Any]:
        action, after = policy.act(obs, memory, key)
        return jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), after, memory), action

    return jax.device_get(
        jax.jit(jax.vmap(lambda seen: jax.lax.scan(step, first, seen)[1]))(probes)
    )

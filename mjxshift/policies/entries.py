"""On a task whose observation is a dict, a policy may read all of it or just one entry.

- A policy gets the dict as it is if it runs on the whole dict, if it names its entries, or if it is
  an MLP whose input has the size of all entries together.
- Otherwise a policy file or an import gets the only entry that has the size of its input.
- A function or host code gets the only entry on which it gives an action of the right shape.
- If no entry fits, or several do, an error lists them.

The terminal, the report, `result.run.observation` and `results.json` name the entry that was taken.
An attack that names no `keys` aims at that entry.

`observation="state"` (`--observation state`) chooses the entry in `evaluate`, `search`, `compare`,
`render` and an import. A policy file keeps the entry of its import until you choose another. If a
task has an argument of its own that is named `observation`, the value goes to the task.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import gymnasium
import jax

from mjxshift.errors import UsageError, unknown_name
from mjxshift.policies.converting import ConvertiblePolicy
from mjxshift.policies.frame_stack import FrameStackPolicy
from mjxshift.policies.graph.policy import GraphPolicy
from mjxshift.policies.host import HostPolicy
from mjxshift.policies.mlp import MlpPolicy
from mjxshift.policies.policy import Policy
from mjxshift.policies.provenance import provenance_of, with_provenance
from shifts.pytree import static


class EntryPolicy(Policy):
    """Shows `inner` one entry. It is for policies that hold code; the others name their entry."""

    inner: Policy
    entry: str = static()

    def __call__(self, obs: Any) -> Any:
        return self.inner(obs[self.entry])

    def start(self, key: jax.Array) -> Any:
        return self.inner.start(key)

    def act(self, obs: Any, memory: Any, key: jax.Array) -> tuple[Any, Any]:
        return self.inner.act(obs[self.entry], memory, key)

    def fitted(self, observations: Any, actions: gymnasium.Space) -> Policy:
        return with_entry(self.inner.fitted(observations[self.entry], actions), self.entry)

    @property
    def actor(self) -> Callable[[Any], Any] | None:
        actor = self.inner.actor
        return None if actor is None else lambda obs: actor(obs[self.entry])


class EntryHostPolicy(HostPolicy):
    """The same for host code, which the loops that run it must still know as such."""

    entry: str = static(default="")

    def act(self, obs: Any, memory: Any, key: jax.Array) -> tuple[Any, Any]:
        return super().act(obs[self.entry], memory, key)

    def fitted(self, observations: Any, actions: gymnasium.Space) -> Any:
        inner = HostPolicy(**_host_fields(self))
        return with_entry(inner.fitted(observations[self.entry], actions), self.entry)


def _host_fields(policy: HostPolicy) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(HostPolicy)]  # type: ignore[arg-type]
    return {name: getattr(policy, name) for name in names}


def entries_of(policy: Policy) -> tuple[str, ...]:
    """Returns the entries that the policy reads by name; none if it takes all that it is given."""
    if isinstance(policy, EntryPolicy | EntryHostPolicy):
        return (policy.entry,)
    if isinstance(policy, FrameStackPolicy):
        return tuple(policy.blank) if isinstance(policy.blank, dict) else ()
    return (
        policy.obs_keys if isinstance(policy, MlpPolicy | GraphPolicy | ConvertiblePolicy) else ()
    )


def entry_of(policy: Policy) -> str:
    """Returns the one entry that the policy reads, or else ""."""
    entries = entries_of(policy)
    return entries[0] if len(entries) == 1 else ""


def with_entry(policy: Policy, entry: str) -> Policy:
    """Returns the policy that reads `entry`, in place of any other that it had."""
    if len(entries := entries_of(policy)) > 1:
        raise UsageError(
            f"The policy reads the entries {', '.join(entries)} by their names, so `observation` "
            "(--observation) cannot choose one for it."
        )
    chosen: Policy
    if isinstance(policy, MlpPolicy | GraphPolicy):
        chosen = policy.replace(obs_keys=(entry,))
    elif isinstance(policy, FrameStackPolicy):
        (blank,) = jax.tree.leaves(policy.blank)
        chosen = policy.replace(blank={entry: blank}, network=with_entry(policy.network, entry))
    elif isinstance(policy, ConvertiblePolicy):
        chosen = policy.replace(obs_keys=(entry,), host=with_entry(policy.host, entry))
    elif isinstance(policy, HostPolicy):
        chosen = EntryHostPolicy(**_host_fields(policy), entry=entry)
    else:
        chosen = EntryPolicy(policy.inner if isinstance(policy, EntryPolicy) else policy, entry)
    return with_provenance(chosen, provenance_of(policy))


def check_entry(entry: str, observations: gymnasium.Space) -> None:
    if not isinstance(observations, gymnasium.spaces.Dict):
        raise UsageError(
            f"The policy is to read the observation's entry {entry!r}, but this task does not "
            "observe a dict. Leave out `observation` (--observation), or use a policy that was "
            "trained on this task."
        )
    if entry not in observations.spaces:
        raise UsageError(unknown_name("observation entry", entry, observations.spaces))


def input_size(policy: Policy) -> int | None:
    """Returns how many numbers the policy's one array has, if the policy shows that."""
    if isinstance(policy, MlpPolicy):
        return len(policy.weights[0])
    if isinstance(policy, GraphPolicy):
        return math.prod(policy.observed[0].shape)
    return policy.blank.size if isinstance(policy, FrameStackPolicy) else None

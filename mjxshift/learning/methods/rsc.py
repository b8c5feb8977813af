"""RSC (Ding et al., 2023): SAC on batches in which a causal model breaks spurious correlations."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from mjxshift.learning.algorithms.off_policy import OffPolicyState, ReplayBatch
from mjxshift.learning.algorithms.sac import Sac, SacSettings
from mjxshift.learning.collector import Experience
from mjxshift.learning.learner import setting
from mjxshift.learning.networks.moments import CLIP
from mjxshift.learning.networks.settings import apply_gradients
from mjxshift.learning.online import Metrics

# The graph begins with nearly all its edges, so that none is dropped before it could be of use.
_FIRST_LOGIT = 3.0
# The rounding errors of a constant outcome must not be scaled up into something to learn.
_LEAST_SPREAD = 1e-4
_DenseForEach = nn.vmap(nn.Dense, variable_axes={"params": 0}, split_rngs={"params": True})


@dataclasses.dataclass(frozen=True, kw_only=True)
class RscSettings(SacSettings):
    """RSC (Ding et al., 2023) is SAC for tasks with spurious correlations in the observation.

    In such a task, an entry of the observation only happens to go with the true cause of the
    reward. In a share of each batch, RSC replaces one random entry with that of the sample which
    differs most there and least elsewhere. A structural causal model then says what would have
    followed. The model has an encoder for each entry of the observation and the action, a graph
    that is drawn by a Gumbel-softmax and pays for every edge, and a decoder for each output. The
    progress shows its `model_loss`, and the share of the `edges` that it keeps.

    It departs from the paper in these ways.

    - The recorded outcome is moved by the predicted effect of the swap, instead of being replaced
      by the prediction. So the errors that a small model makes on both states cancel.
    - The model predicts the outcome after `n_step` steps, and also whether the episode has ended by
      then.
    - The penalty is the expected number of edges, and each entry has its own small encoder and
      decoder.
    - An eighth of each batch is perturbed, after a quarter of the training. RobustRLlib perturbs a
      quarter of each batch after a tenth of the training, which here held Hopper's return below
      1,300 for most of a run.

    Attributes:
        perturbed: The share of each batch that is perturbed.
        warm_up: The share of the training in which the model learns and nothing is perturbed.
        sparsity: The price of an edge, as a share of the variance of what it helps to predict.
        model_width: The number of features in the causal model.
        model_steps: The number of the model's gradient steps in an update. They share one batch.
        model_learning_rate: The model's learning rate at the start.
    """

    perturbed: float = setting(0.125, 0, 1)
    warm_up: float = setting(0.25, 0, 1)
    sparsity: float = setting(0.002)
    model_width: int = setting(16, 1, 2**10)
    model_steps: int = setting(4, 1, 2**10)
    model_learning_rate: float = setting(0.01)


class CausalModel(nn.Module):
    """Each output is decoded from the sum of the features of its parents among the inputs."""

    outputs: int
    width: int

    @nn.compact
    def __call__(self, inputs: jax.Array, noise: Any = 0.0) -> jax.Array:
        """Maps (batch, inputs) to (batch, outputs), on the likeliest graph if there is no noise.

        Logistic noise (outputs, inputs) draws a graph: it is a Gumbel-softmax of two classes.
        """
        shape = (self.outputs, inputs.shape[1])
        soft = nn.sigmoid(
            self.param("graph", nn.initializers.constant(_FIRST_LOGIT), shape) + noise
        )
        graph = soft + jax.lax.stop_gradient((soft > 0.5) - soft)
        features = _DenseForEach(self.width)(
            nn.relu(_DenseForEach(self.width)(inputs.T[..., None]))
        )
        parents = jnp.tensordot(graph, features, 1) / shape[1] ** 0.5
        return _DenseForEach(1)(nn.relu(_DenseForEach(2 * self.width)(parents)))[..., 0].T


class Rsc(Sac):
    """`state.extra` holds a `key`, the `model`'s parameters and their `optimizer`.

    The model maps a scaled observation and an action to the observation's change, the reward and
    the discount, which is 0 at a terminal step.
    """

    settings: RscSettings
    settings_type = RscSettings

    def __init__(self, env: Any, steps: int, settings: RscSettings) -> None:
        super().__init__(env, steps, settings)
        self.model = CausalModel(self.seen + 2, settings.model_width)
        self.model_optimizer = optax.scale_by_adam()

    def init_extra(self, key: jax.Array) -> Any:
        key, model_key = jax.random.split(key)
        model = self.model.init(model_key, jnp.zeros((1, self.seen + self.actions.size)))
        return {"key": key, "model": model, "optimizer": self.model_optimizer.init(model)}

    def learn(
        self, state: OffPolicyState, experience: Experience
    ) -> tuple[OffPolicyState, Metrics]:
        state = self.store(state, experience)
        batches = self.sample(state)
        model_key, swap_key = jax.random.split(
            jax.random.fold_in(state.extra["key"], state.updates)
        )
        outcomes, sound = _outcomes(batches), batches.weight[..., None] > 0
        spread = outcomes.std((0, 1), where=sound) + _LEAST_SPREAD
        targets = (outcomes[0] - outcomes.mean((0, 1), where=sound)) / spread
        first = jax.tree.map(lambda part: part[0], batches)
        state, model_metrics = self._fit_model(state, first, targets, model_key)
        batches = jax.lax.cond(
            state.updates >= self.settings.warm_up * self.num_updates,
            lambda: jax.lax.map(
                lambda given: self._perturb(state.extra["model"], spread, *given),
                (batches, jax.random.split(swap_key, self.settings.gradient_steps)),
            ),
            lambda: batches,
        )
        state, metrics = self.fit(state, batches)
        return state, metrics | model_metrics

    def _fit_model(
        self, state: OffPolicyState, batch: ReplayBatch, targets: jax.Array, key: jax.Array
    ) -> tuple[OffPolicyState, Metrics]:
        settings, extra = self.settings, state.extra
        rate = settings.model_learning_rate * self.remaining(state.updates)
        inputs = jnp.hstack([batch.obs, batch.action])

        def loss(model: Any, rows: jax.Array, noise: jax.Array) -> tuple[jax.Array, Metrics]:
            predicted = self.model.apply(model, inputs[rows], noise)
            error = (batch.weight[rows, None] * jnp.square(predicted - targets[rows])).mean()
            logits = model["params"]["graph"]
            price = settings.sparsity * nn.sigmoid(logits).sum(1).mean()
            return error + price, {"model_loss": error, "edges": (logits > 0).mean()}

        def step(carry: Any, given: Any) -> tuple[Any, Metrics]:
            model, optimizer = carry
            gradients, metrics = jax.grad(loss, has_aux=True)(model, *given)
            return apply_gradients(self.model_optimizer, model, optimizer, gradients, rate), metrics

        count = settings.model_steps
        rows = jnp.arange(count * max(settings.batch_size // count, 1)) % settings.batch_size
        noise = jax.random.logistic(key, (count, *extra["model"]["params"]["graph"].shape))
        (model, optimizer), metrics = jax.lax.scan(
            step, (extra["model"], extra["optimizer"]), (rows.reshape(count, -1), noise)
        )
        state = state.replace(extra=extra | {"model": model, "optimizer": optimizer})
        return state, jax.tree.map(jnp.mean, metrics)

    def _perturb(
        self, model: Any, spread: jax.Array, batch: ReplayBatch, key: jax.Array
    ) -> ReplayBatch:
        # The rows are spread evenly, so that an actor's smaller batch has the same share of them.
        size = self.settings.batch_size
        rows = np.linspace(0, size, round(self.settings.perturbed * size), False, dtype=int)
        before, action = batch.obs[rows], batch.action[rows]
        after = swapped(before, batch.obs, jax.random.randint(key, rows.shape, 0, self.inputs.size))
        # The recorded outcome moves by the predicted effect of the swap. So it keeps its noise, and
        # what the model gets wrong about both states cancels.
        effect = spread * (
            self.model.apply(model, jnp.hstack([after, action]))
            - self.model.apply(model, jnp.hstack([before, action]))
        )
        next_obs = batch.next_obs[rows] + after - before + effect[:, :-2]
        # Like the recorded discount it must stay below 1, or the values could grow without bound.
        highest = jnp.maximum(batch.discount[rows], self.settings.gamma**self.settings.n_step)
        discount = jnp.clip(batch.discount[rows] + effect[:, -1], 0, highest)
        return batch._replace(
            obs=batch.obs.at[rows].set(after),
            reward=batch.reward.at[rows].add(effect[:, -2]),
            discount=batch.discount.at[rows].set(discount),
            next_obs=batch.next_obs.at[rows].set(jnp.clip(next_obs, -CLIP, CLIP)),
        )


def swapped(obs: jax.Array, donors: jax.Array, entries: jax.Array) -> jax.Array:
    """Replaces one entry in each row of `obs` (rows, size), that of `entries` (rows,).

    It comes from the row of `donors` that differs most there, relative to all the other entries.
    """
    chosen = entries[:, None] == jnp.arange(obs.shape[1])
    offered, rest = donors.T[entries], jnp.where(chosen, 0, obs)
    there = jnp.square(offered - jnp.take_along_axis(obs, entries[:, None], 1))
    elsewhere = jnp.square(rest).sum(1, keepdims=True) - 2 * rest @ donors.T
    elsewhere += jnp.square(donors).sum(1) - jnp.square(offered)
    best = jnp.argmax(there / jnp.maximum(elsewhere, 1e-4), 1, keepdims=True)
    return jnp.where(chosen, jnp.take_along_axis(offered, best, 1), obs)


def _outcomes(batch: ReplayBatch) -> jax.Array:
    numbers = jnp.stack([batch.reward, batch.discount], -1)
    return jnp.concatenate([batch.next_obs - batch.obs, numbers], -1)

"""The pure parts of a black-box step, which native and hosted tasks share."""

import math
import warnings
from typing import Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

import primitives
from mjxshift.errors import UsageError
from mjxshift.tasks.primitive_variants.interface import PlanHooks
from mjxshift.wrappers.black_box.config import Config, read_black_box_options
from mjxshift.wrappers.black_box.rewards import Aggregation
from primitives import Cursor
from primitives.options import is_number

MAX_PLAN_ROWS = 1_000_000


class PlanHistory(NamedTuple):
    """What one plan of an episode leaves to the next.

    Attributes:
        plans: how many have begun.
        timing: the learned timing entries in force.
        desired: the position and the velocity of the last row that ran.
    """

    plans: Any
    timing: Any
    desired: tuple[Any, Any]


class Planner:
    """A generator and a controller, fitted to `env`, of `horizon` steps of `dt` seconds."""

    def __init__(
        self, config: Config, hooks: PlanHooks, env: Any, dt: float | None, horizon: int
    ) -> None:
        step_actions = env.action_space
        if not isinstance(step_actions, gymnasium.spaces.Box) or len(step_actions.shape) != 1:
            raise UsageError(f"A primitive needs a vector of real actions, not {step_actions}.")
        if dt is None:
            raise UsageError("A primitive needs a clock. Define `control_period` in the task.")
        self.hooks, self.step_actions, self.dt, self.horizon = hooks, step_actions, dt, horizon
        self.options = read_black_box_options(config["black_box_kwargs"])
        self.aggregate = Aggregation(self.options.reward_aggregation)
        self.generator = self._make_generator(config)
        self.controller = primitives.make_controller(
            config["controller_kwargs"], step_actions.shape[0]
        )
        learned, unbounded = self.generator.phase.learned, (-math.inf, math.inf)
        self.timing_bounds = learned.get("tau", unbounded), learned.get("delay", unbounded)
        self._check_generator()
        self.action_space = gymnasium.spaces.Box(*self.generator.bounds, dtype=np.float32)
        flat: Any = gymnasium.spaces.flatten_space(env.observation_space)
        self._unmasked_size = flat.shape[0]
        self._context = np.flatnonzero(_checked_mask(hooks, self._unmasked_size))
        dtype = np.result_type(flat.dtype, np.float32).type
        low, high = self.shown(np, flat.low, 0), self.shown(np, flat.high, horizon)
        self.observation_space = gymnasium.spaces.Box(
            low.astype(dtype), high.astype(dtype), dtype=dtype
        )

    @property
    def max_plans(self) -> int:
        """The most black-box steps that an episode can take."""
        options, rows = self.options, self.generator.num_steps
        if options.learn_sub_trajectories:
            return math.ceil(self.horizon / max(round(self.timing_bounds[0][0] / self.dt), 1))
        whole = math.ceil(self.horizon / rows)
        if not options.replans:
            return whole
        cut_short = (self.horizon - 1) // (options.replan_every or 1)
        return min(whole + min(cut_short, (options.max_planning_times or 2**31) - 1), self.horizon)

    @property
    def misfit(self) -> str | None:
        """Says why no plan can run, if the generator has other dimensions than the action."""
        planned, size = self.generator.action_dim, self.step_actions.shape[0]
        if planned == size:
            return None
        return (
            f"traj_gen_kwargs['action_dim'] is {planned}, but the task's action has {size} "
            "entries. Leave it out."
        )

    def no_history(self) -> PlanHistory:
        row = jnp.zeros(self.step_actions.shape)
        return PlanHistory(jnp.int32(0), jnp.zeros(self.generator.num_timing), (row, row))

    def check_params(self, params: Any) -> None:
        generator = self.generator
        if np.shape(params) != (generator.num_params,):
            blocks = f"{generator.block_size} for each of {generator.action_dim} dimensions"
            raise UsageError(
                f"The action is the primitive's {generator.num_params} parameters "
                f"({', then '.join([*generator.timing_names, blocks])}), but it has the shape "
                f"{np.shape(params)}."
            )

    def begin(
        self, history: PlanHistory, params: Any, measured: tuple[Any, Any], t: Any
    ) -> tuple[PlanHistory, Cursor]:
        """Starts a plan after `t` control steps of the episode."""
        generator, options, is_first = self.generator, self.options, history.plans == 0
        params = jnp.clip(params, *generator.bounds)
        timing, num_steps = params[: generator.num_timing], None
        if options.learn_sub_trajectories:
            num_steps = jnp.round(timing[0] * (1 / self.dt))
        else:
            timing = jnp.where(is_first, timing, history.timing)
        if options.condition_on_desired:
            measured = jax.tree.map(
                lambda now, aim: jnp.where(is_first, now, aim), measured, history.desired
            )
        params = jnp.concatenate([timing, params[generator.num_timing :]])
        init_time = jnp.asarray(t) * self.dt if options.replans else 0.0
        cursor = generator.start(params, *measured, init_time, num_steps)
        return history._replace(plans=history.plans + 1, timing=timing), cursor

    def rows(self, cursor: Cursor) -> tuple[jax.Array, jax.Array]:
        """Returns the (T, D) positions and velocities. A shorter plan repeats its last row."""

        def advance(cursor: Cursor, _: None) -> tuple[Cursor, tuple[jax.Array, jax.Array]]:
            cursor, position, velocity = self.generator.next(cursor)
            return cursor, (position, velocity)

        return jax.lax.scan(advance, cursor, length=self.generator.num_steps)[1]

    def inspected(self, params: Any, positions: Any, velocities: Any) -> tuple[Any, Any, Any]:
        """Returns whether the task accepts the plan, and the plan as the task leaves it."""
        plan = self.hooks.set_episode_arguments(params, positions, velocities)
        arguments: list[Any] = [params, *plan, *self.timing_bounds]
        return self.hooks.preprocessing_and_validity_callback(*arguments)

    def timing_of(self, history: PlanHistory) -> dict[str, Any]:
        """Returns the learned timing entries in force, by name."""
        return dict(zip(self.generator.timing_names, history.timing, strict=True))

    def refusal(self, now: Any, params: Any, positions: Any, velocities: Any) -> tuple[Any, ...]:
        """Returns the five results of a step whose plan is refused at the observation `now`."""
        obs, *results = self.hooks.invalid_traj_callback(
            params, positions, velocities, self.options.contextual, *self.timing_bounds
        )
        obs = self.shown(jnp, now, 0) if obs is None else obs
        obs, shape = jnp.ravel(jnp.asarray(obs, float)), self.observation_space.shape
        if self.options.contextual and obs.size == self._unmasked_size:
            obs = obs[self._context]
        if obs.shape not in (shape, (1,)):
            raise UsageError(
                f"invalid_traj_callback returns an observation of {obs.size} entries, but the "
                f"policy sees {shape[0]}."
            )
        return jnp.broadcast_to(obs, shape), *results

    def checked(self, xp: Any, position: Any, velocity: Any) -> tuple[Any, Any]:
        """Returns what an interface has measured as two (D,) vectors."""
        measured = {"current_pos": position, "current_vel": velocity}
        for name, value in measured.items():
            measured[name] = xp.atleast_1d(xp.array(value, float))
            if measured[name].shape != self.step_actions.shape:
                raise UsageError(
                    f"{name} has the shape {measured[name].shape}, but the task's action has "
                    f"{self.step_actions.shape}. Return one value for each entry of the action."
                )
        return measured["current_pos"], measured["current_vel"]

    def act(self, desired: tuple[Any, Any], measured: tuple[Any, Any]) -> jax.Array:
        action = self.controller(*desired, *measured)
        return jnp.clip(action, self.step_actions.low, self.step_actions.high)

    def wants_new_plan(
        self, plans: Any, measured: tuple[Any, Any], obs: Any, action: Any, t: Any
    ) -> Any:
        """Whether plan number `plans` ends after the episode's step `t`, both counted from 1."""
        options = self.options
        due = options.is_due(*measured, obs, action, t)
        allowed = options.max_planning_times is None or plans < options.max_planning_times
        return (due != 0) & allowed

    def flags(self, terminated: Any, truncated: Any) -> tuple[Any, Any]:
        """Returns the black box's two flags for those of the task."""
        if self.options.finite_horizon:
            return terminated | truncated, truncated & False
        return terminated, truncated

    def timed(self, xp: Any, obs: Any, t: Any) -> Any:
        """Returns a flattened observation with the time, if the policy is to see that."""
        if self.options.contextual:
            return obs
        return xp.concatenate([obs, xp.asarray([t / self.horizon], xp.result_type(obs, 0.0))])

    def shown(self, xp: Any, obs: Any, t: Any) -> Any:
        """Returns what the policy sees of a flattened observation."""
        return obs[self._context] if self.options.contextual else self.timed(xp, obs, t)

    def _make_generator(self, config: Config) -> primitives.Generator:
        duration = self.options.duration
        duration = self.horizon * self.dt if duration is None else duration
        if duration > MAX_PLAN_ROWS * self.dt:
            raise UsageError(
                f"A plan of {duration:g} s has more than {MAX_PLAN_ROWS:,} rows. Set a shorter "
                "black_box_kwargs['duration']."
            )
        phase = config["phase_kwargs"]
        if self.options.learn_sub_trajectories:
            phase = phase | {"learn_tau": True}
        generation = {"action_dim": self.step_actions.shape[0], **config["traj_gen_kwargs"]}
        stated = generation.pop("duration", duration)
        if not (is_number(stated) and math.isclose(stated, duration, rel_tol=1e-6)):
            warnings.warn(
                f"traj_gen_kwargs['duration'] = {stated!r} has no effect: a plan lasts "
                f"{duration:g} s. To change that, set black_box_kwargs['duration'].",
                stacklevel=2,
            )
        return primitives.make_generator(
            generation, phase, config["basis_kwargs"], duration, self.dt
        )

    def _check_generator(self) -> None:
        generator = self.generator
        longest = self.timing_bounds[0][1]
        if self.options.learn_sub_trajectories and longest > generator.duration + self.dt / 2:
            raise UsageError(
                f"A sub-trajectory lasts tau, up to {longest:g} s, but a plan lasts at most "
                f"{generator.duration:g} s. Lower tau_bound, or raise black_box_kwargs['duration']."
            )


def _checked_mask(hooks: PlanHooks, size: int) -> np.ndarray:
    mask = np.ravel(hooks.context_mask)
    # A wrapper outside the interface may have changed the observation's size.
    if mask.size == hooks.observation_size and np.all(mask == 1):
        return np.ones(size, bool)
    if mask.size != size or not np.isin(mask, (0, 1)).all():
        raise UsageError(
            f"context_mask must hold True or False for each of the observation's {size} entries, "
            f"but it holds {mask.size} values of type {mask.dtype}."
        )
    return mask

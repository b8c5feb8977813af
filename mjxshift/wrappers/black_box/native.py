"""The black box around a pure environment: one step is one scan of plan, controller and task."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.env import Env, Start, Wrapper
from mjxshift.core.lanes import any_in_batch
from mjxshift.core.spaces import zeros_in
from mjxshift.core.state import State
from mjxshift.errors import UsageError
from mjxshift.tasks.primitive_variants.interface import RawInterface
from mjxshift.wrappers.black_box.config import Config
from mjxshift.wrappers.black_box.planner import PlanHistory, Planner
from mjxshift.wrappers.black_box.rewards import SUMMARIES
from primitives import Cursor
from shifts import Stack
from shifts.draws import KEY_SHAPE
from shifts.pytree import tree_where


class _Memory(NamedTuple):
    """`obs` and `info` are the inner environment's, in whose place the state holds the box's."""

    history: PlanHistory
    obs: Any
    info: dict[str, Any]


class _Run(NamedTuple):
    """A plan under way. `plan` holds its rows if the task's hooks have changed them, else None."""

    inner: State
    history: PlanHistory
    cursor: Cursor
    plan: Any
    running: jax.Array
    length: jax.Array


class BlackBoxEnv(Wrapper):
    """The action is a primitive's parameter vector, and a step runs the plan that it gives.

    Attributes:
        generator, controller: the primitive and what tracks it.
        max_episode_steps: the most black-box steps that an episode can take.
    """

    def __init__(self, env: Env, interface: RawInterface, config: Config) -> None:
        super().__init__(env)
        self.interface = interface
        horizon = env.task.max_episode_steps
        self.planner = planner = Planner(config, interface, env, env.unwrapped.dt, horizon)
        if planner.misfit:
            raise UsageError(planner.misfit)
        self.generator, self.controller = planner.generator, planner.controller
        self.observation_space, self.action_space = planner.observation_space, planner.action_space
        self.max_episode_steps = self.max_plans = planner.max_plans
        self._length = min(self.generator.num_steps, horizon)

    def reset(self, key: jax.Array, start: Start = None, shifts: Stack | None = None) -> State:
        inner = self.env.reset(key, start, shifts)
        record = self._record(inner, zeros_in(self.env.action_space))
        records = jax.tree.map(lambda x: jnp.zeros((self._length, *x.shape), x.dtype), record)
        rows = jnp.zeros((self.generator.num_steps, self.generator.action_dim))
        info = self._info(inner, records, jnp.int32(0), (rows, rows))
        return self._outer(inner, self.planner.no_history()).replace(info=info)

    def step(self, state: State, action: Any) -> State:
        run, params, plan = self._begin(state, action)
        accepted, now = run.running, self._flat(run.inner)
        run, records = jax.lax.scan(self._advance_unless_all_ended, run, length=self._length)
        stepped = self._outer(run.inner, run.history).replace(
            reward=self.planner.aggregate(records["step_rewards"], run.length),
            info=self._info(run.inner, records, run.length, plan),
            idle=state.idle,
        )
        if self.interface.inspects_plans:
            refusal = self.planner.refusal(now, params, *plan)
            stepped = tree_where(accepted, stepped, self._refused(stepped, *refusal))
        terminated, truncated = self.planner.flags(stepped.terminated, stepped.truncated)
        return stepped.replace(terminated=terminated, truncated=truncated)

    def inner_states(self, state: State, action: Any) -> Iterator[State]:
        """Yields the inner environment's state after each control step of `step(state, action)`."""
        begin, advance = self._compiled
        run, *_ = begin(state, action)
        for _ in range(self._length):
            if not run.running:
                return
            run, _ = advance(run)
            yield run.inner

    def to_gymnasium_info(self, info: dict[str, Any]) -> dict[str, Any]:
        """Returns the info of one step as Fancy Gym does, with the executed steps alone."""
        info = jax.tree.map(np.asarray, dict(info))
        length = int(info["trajectory_length"])
        converted = info | {"trajectory_length": length}
        for name in ("step_actions", "step_observations", "step_rewards"):
            if name in info:
                converted[name] = info[name][:length]
        for name in self._step_keys if self.planner.options.verbose >= 1 else ():
            steps = converted.pop(f"step_{name}") if name in SUMMARIES else info[name]
            converted[name] = steps[:length].tolist() if steps.ndim == 1 else list(steps[:length])
        if self.planner.options.learn_sub_trajectories and "positions" in info:
            converted |= {name: info[name][:length] for name in ("positions", "velocities")}
        return converted

    @functools.cached_property
    def _compiled(self) -> tuple[Any, Any]:
        return jax.jit(self._begin), jax.jit(self._advance)

    @functools.cached_property
    def _step_keys(self) -> list[str]:
        state = jax.eval_shape(self.env.reset, KEY_SHAPE)
        return list(_step_info(state))

    def _begin(self, state: State, action: Any) -> tuple[_Run, jax.Array, Any]:
        """Also returns the parameters, and the plan's rows if anything is to read them."""
        params = jnp.asarray(action, float)
        self.planner.check_params(params)
        memory: _Memory = self.recall(state)
        inner = self.remember(state, ()).replace(obs=memory.obs, info=memory.info)
        history, cursor = self.planner.begin(memory.history, params, self._measure(inner), inner.t)
        valid, plan, edited = True, None, None
        if self.interface.inspects_plans or self.planner.options.verbose >= 2:
            plan = self.planner.rows(cursor)
            valid, *rows = self.planner.inspected(params, *plan)
            # Computing a row again is quicker than fetching it from a batch of whole plans.
            if any(new is not old for new, old in zip(rows, plan, strict=True)):
                plan = edited = (jnp.asarray(rows[0], float), jnp.asarray(rows[1], float))
        scene = self.unwrapped.scene(inner)
        kept = self.interface.memory_for_plan(scene, self.planner.timing_of(history))
        if kept is not scene.memory:
            inner = self.unwrapped.with_memory(inner, kept)
        running = ~state.idle & jnp.asarray(valid, bool)
        return _Run(inner, history, cursor, edited, running, jnp.int32(0)), params, plan

    def _advance(self, run: _Run) -> tuple[_Run, dict[str, Any]]:
        """Runs one control step. Once the plan has ended, nothing but its cursor moves."""
        cursor, position, velocity = self.generator.next(run.cursor)
        desired = (position, velocity)
        if run.plan is not None:
            desired = (run.plan[0][run.cursor.row], run.plan[1][run.cursor.row])
        action = self.planner.act(desired, self._measure(run.inner))
        after = self.env.step(run.inner.replace(idle=~run.running), action)
        ends = after.done | cursor.done | self._wants_new_plan(run.history, after, action)
        inner, history = tree_where(
            run.running, (after, run.history._replace(desired=desired)), (run.inner, run.history)
        )
        record = self._record(after, action)
        record = tree_where(run.running, record, jax.tree.map(jnp.zeros_like, record))
        running, length = run.running & ~ends, run.length + run.running
        return _Run(inner, history, cursor, run.plan, running, length), record

    def _advance_unless_all_ended(self, run: _Run, _: None) -> tuple[_Run, dict[str, Any]]:
        if self.planner.options.contextual:
            return self._advance(run)
        # With several plans to an episode, most rows of each never run.
        record = self._record(run.inner, zeros_in(self.env.action_space))
        blank = jax.tree.map(jnp.zeros_like, record)
        return jax.lax.cond(any_in_batch(run.running), self._advance, lambda r: (r, blank), run)

    def _wants_new_plan(self, history: PlanHistory, state: State, action: jax.Array) -> Any:
        if not self.planner.options.replans:
            return False
        measured, obs = self._measure(state), self.planner.timed(jnp, self._flat(state), state.t)
        try:
            return self.planner.wants_new_plan(history.plans, measured, obs, action, state.t)
        except jax.errors.JAXTypeError as error:
            raise UsageError(
                "replanning_schedule runs inside a compiled loop. Write it with jax.numpy, and "
                f"with & and | for `and` and `or`. JAX says: {str(error).splitlines()[0]}"
            ) from error

    def _measure(self, state: State) -> tuple[jax.Array, jax.Array]:
        scene, interface = self.unwrapped.scene(state), self.interface
        if self.planner.options.measure == "observation":
            return self.planner.checked(jnp, *interface.observed(scene, self._flat(state)))
        return self.planner.checked(jnp, interface.current_pos(scene), interface.current_vel(scene))

    def _flat(self, state: State) -> jax.Array:
        return _flattened(self.env.observation_space, state.obs)

    def _record(self, state: State, action: jax.Array) -> dict[str, Any]:
        """Returns what is kept of one control step."""
        verbose, record = self.planner.options.verbose, {"step_rewards": state.reward}
        for name, value in _step_info(state).items():
            if name in SUMMARIES:
                record[f"step_{name}"] = value
            elif verbose >= 1:
                record[name] = value
        if verbose >= 2:
            record["step_actions"] = action.astype(float)
            record["step_observations"] = self.planner.timed(jnp, self._flat(state), state.t)
        return record

    def _info(
        self, inner: State, records: dict[str, Any], length: jax.Array, plan: Any
    ) -> dict[str, Any]:
        verbose = self.planner.options.verbose
        info = {**inner.info, **records, "trajectory_length": length}
        for name in SUMMARIES.keys() & inner.info.keys():
            info[name] = SUMMARIES[name](records[f"step_{name}"])
            if verbose < 1:
                del info[f"step_{name}"]
        if verbose >= 2:
            info["positions"], info["velocities"] = plan
        else:
            del info["step_rewards"]
        return info

    def _outer(self, inner: State, history: PlanHistory) -> State:
        state = self.remember(inner, _Memory(history, inner.obs, inner.info))
        return state.replace(obs=self.planner.shown(jnp, self._flat(inner), inner.t))

    def _refused(
        self, state: State, obs: Any, reward: Any, terminated: Any, truncated: Any, info: Any
    ) -> State:
        if unknown := info.keys() - state.info.keys():
            raise UsageError(
                f"invalid_traj_callback returns the info {', '.join(sorted(unknown))}, which a "
                f"valid plan does not give. It may set: {', '.join(state.info)}."
            )
        info = dict(info)
        for name in [name for name in self._step_keys if isinstance(info.get(name), list)]:
            steps, key = jnp.asarray(info[name]), f"step_{name}" if name in SUMMARIES else name
            info[name] = SUMMARIES[name](steps) if name in SUMMARIES else steps[-1]
            if self.planner.options.verbose >= 1:
                rows = jnp.zeros_like(state.info[key])
                info[key] = rows.at[: len(steps)].set(steps.astype(rows.dtype))
        # A penalty that grows with the parameters is no number if they are none.
        is_sound = jnp.abs(jnp.asarray(reward, float)) < mujoco.mjMAXVAL
        refused = state.replace(
            obs=obs,
            reward=jnp.where(is_sound, reward, 0.0),
            terminated=~is_sound | terminated,
            truncated=truncated,
            diverged=~is_sound | state.diverged,
        )
        return jax.tree.map(
            lambda old, new: jnp.broadcast_to(jnp.asarray(new, old.dtype), old.shape),
            state,
            refused.replace(info={**state.info, **info}),
        )


def _step_info(state: State) -> dict[str, Any]:
    """Returns the entries of `info` but for the shifts' draws, which stay one value an episode."""
    drawn = jax.eval_shape(Stack.report, state.episode.shifts)
    return {name: value for name, value in state.info.items() if name not in drawn}


def _flattened(space: gymnasium.Space, obs: Any) -> jax.Array:
    if isinstance(space, gymnasium.spaces.Dict):
        return jnp.concatenate([_flattened(part, obs[name]) for name, part in space.items()])
    return jnp.ravel(obs).astype(float)

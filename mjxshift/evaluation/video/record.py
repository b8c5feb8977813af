"""Runs one episode of an evaluation again, by the same programs, and keeps pictures of it."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import jax
import numpy as np

from mjxshift.core.state import State
from mjxshift.core.streams import seed_key
from mjxshift.errors import UsageError
from mjxshift.evaluation.rollout import choose
from mjxshift.evaluation.run.batches import batch_size
from mjxshift.evaluation.run.groups import Group
from mjxshift.evaluation.run.plan import Run
from mjxshift.evaluation.run.programs import Lane, Programs
from mjxshift.grids.conditions import Condition
from mjxshift.rendering.frames import Viewer

_FRAMES_PER_SECOND = 25
_STEP_WITHOUT_CLOCK = 0.1


class Shot(NamedTuple):
    """`score` is the return after `step` control steps."""

    step: int
    score: float
    picture: Callable[[], np.ndarray]


class Take:
    """Keeps every `stride`-th shot, and the last. The stride doubles whenever there are too many.

    Attributes:
        frame_seconds: how long each shot is shown.
    """

    def __init__(self, name: str, dt: float | None, max_frames: int) -> None:
        self.name, self._max_frames, self._shots = name, max_frames, list[Shot]()
        self.stride = max(round(1 / (_FRAMES_PER_SECOND * (dt or _STEP_WITHOUT_CLOCK))), 1)
        self.frame_seconds = self.stride * (dt or _STEP_WITHOUT_CLOCK)
        self.last: Shot

    def add(self, shot: Shot) -> None:
        """Takes every step's shot, in order."""
        self.last = shot
        if shot.step % self.stride == 0:
            self._shots.append(shot)
        if len(self._shots) >= self._max_frames:
            self._shots, self.stride = self._shots[::2], 2 * self.stride

    def at(self, step: int) -> Shot:
        return self.last if step >= self.last.step else self._shots[step // self.stride]


@contextlib.contextmanager
def takes_of(
    run: Run, names: Sequence[str], seed: int, view: Mapping[str, Any], max_frames: int
) -> Iterator[list[Take]]:
    """Yields the episode with this seed in each named condition. `view` goes to `Viewer`."""
    takes: dict[str, Take] = {}
    for name in filter(run.notes.skipped.__contains__, names):
        raise UsageError(f"{name} cannot run: {run.notes.skipped[name]}.")
    with contextlib.ExitStack() as stack:
        for group in run.groups:
            rows = {c.name: row for row, c in enumerate(group.conditions) if c.name in names}
            if not rows:
                continue
            viewer = stack.enter_context(Viewer(group.env, **view))
            # A batch of another size would round differently, and an episode soon drifts apart.
            size = batch_size(group.env.engine, len(group.conditions) * run.grid.episodes)
            programs = Programs(group, 1 if getattr(group.policy, "keeps_state", 0) else size)
            programs.compile()
            inner: Any = group.env.unwrapped
            for name, row in rows.items():
                takes[name] = take = Take(name, inner.survey.dt, max_frames)
                for step, (state, score) in enumerate(_states(group, programs, row, seed)):
                    take.add(Shot(step, score, _lazy_picture(viewer, state)))
        for runner in run.hosted:
            for condition in runner.conditions:
                if condition.name in names:
                    takes[condition.name] = _hosted_take(runner, condition, seed, max_frames)
        yield [takes[name] for name in names]


def _lazy_picture(viewer: Viewer, state: State) -> Callable[[], Any]:
    return functools.cache(lambda: viewer.render(state))


def _states(group: Group, programs: Programs, row: int, seed: int) -> Iterator[tuple[State, float]]:
    """Yields the state and the return after each control step, also within a primitive's plan."""

    def first_lane(leaves: list[np.ndarray]) -> Lane:
        return programs.view([leaf[0].copy() for leaf in leaves])

    numbers = jax.tree.map(lambda leaf: leaf[np.full(programs.size, row)], group.numbers)
    leaves = [x.copy() for x in programs.start(seed_key(np.full(programs.size, seed)), numbers)]
    programs.view(leaves).state.idle[1:] = True
    lane, env = first_lane(leaves), group.env
    yield lane.state, 0.0
    while not lane.state.idle:
        before, leaves = lane, programs.advance(leaves, 1)
        lane = first_lane(leaves)
        if hasattr(env, "inner_states"):
            action, _ = choose(group.policy, before.state, before.memory)
            for state in list(env.inner_states(before.state, action))[:-1]:
                yield state, float(before.tally["return"])
        yield lane.state, float(lane.tally["return"])


def _hosted_take(runner: Any, condition: Condition, seed: int, max_frames: int) -> Take:
    filmed: list[_Filmed] = []

    def film(env: gymnasium.Env) -> gymnasium.Env:
        rate = env.metadata.get("render_fps")
        filmed.append(_Filmed(env, Take(condition.name, rate and 1 / rate, max_frames)))
        return filmed[0]

    list(runner.run(condition, [seed], film))
    return filmed[0].take


class _Filmed(gymnasium.Wrapper):
    """A hosted task hides its state, so it is drawn at once if the picture may be needed."""

    def __init__(self, env: gymnasium.Env, take: Take) -> None:
        super().__init__(env)
        self.take = take

    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        self._shoot(0, 0.0, False)
        return result

    def step(self, action: Any) -> Any:
        _, reward, terminated, truncated, info = result = self.env.step(action)
        ended = terminated or truncated or np.any(info.get("diverged", False))
        self._shoot(self.take.last.step + 1, self.take.last.score + float(reward), bool(ended))
        return result

    def _shoot(self, step: int, score: float, is_last: bool) -> None:
        picture: Any = None
        if is_last or step % self.take.stride == 0:
            try:
                picture = np.array(self.env.render())
            except Exception as error:  # Each environment, and each OpenGL, fails in its own way.
                raise UsageError(f"This task draws itself, and that fails: {error}") from error
            if picture.ndim != 3:
                raise UsageError('This task gives no picture with render_mode="rgb_array".')
        self.take.add(Shot(step, score, lambda: picture))

"""JAX's threads do not survive a fork, so a child that needs them would wait for ever."""

import multiprocessing
import os
import sys
import traceback

from gymnasium.vector import AsyncVectorEnv

from mjxshift.errors import UsageError

_REMEDY = (
    "Use mjxshift.make_vec, or start the workers afresh: AsyncVectorEnv(..., context='spawn'), "
    "SubprocVecEnv(..., start_method='spawn') or multiprocessing.get_context('spawn')."
)
_lost_its_threads = False


def refuse_in_fork() -> None:
    if _lost_its_threads:
        raise UsageError(
            f"This process was forked from one that had used JAX, so JAX would hang. {_REMEDY}"
        )


def refuse_before_fork() -> None:
    """`AsyncVectorEnv` makes one environment before it forks, and so can be told in time.

    Of an error in a worker, its caller would see only a broken pipe.
    """
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code is AsyncVectorEnv.__init__.__code__ and _jax_has_started():
            method = frame.f_locals["context"] or multiprocessing.get_start_method()
            if method == "fork":
                raise UsageError(
                    f"AsyncVectorEnv is about to fork, and JAX would hang in its workers. {_REMEDY}"
                )


def _jax_has_started() -> bool:
    # JAX's public functions would start it in order to answer.
    bridge = sys.modules.get("jax._src.xla_bridge")
    return bool(getattr(bridge, "_backends", None))


def _note_fork() -> None:
    global _lost_its_threads
    _lost_its_threads = _jax_has_started()


def watch_for_forks() -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=_note_fork)

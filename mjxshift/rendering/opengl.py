"""A failure to open an OpenGL context, as a message with its remedy."""

import contextlib
from collections.abc import Iterator

import mujoco

from mjxshift.errors import UsageError

REMEDY = (
    "On a machine without a display, install EGL or OSMesa (Debian: libegl1 or libosmesa6) and "
    "set MUJOCO_GL=egl or MUJOCO_GL=osmesa before Python starts."
)

# Once MuJoCo has failed to load OpenGL, another try aborts the process.
_fatal: list[Exception] = []


@contextlib.contextmanager
def opening_opengl() -> Iterator[None]:
    try:
        if _fatal:
            raise _fatal.pop()
        yield
    except Exception as error:  # Each OpenGL library fails in a way of its own.
        if isinstance(error, mujoco.FatalError):
            _fatal.append(error)
        raise UsageError(f"OpenGL does not work here ({error}). {REMEDY}") from error

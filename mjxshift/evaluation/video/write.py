"""Episodes as video, side by side."""

import functools
import importlib.util
import io
import os
from collections.abc import Sequence
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mjxshift.errors import UsageError
from mjxshift.evaluation.video.record import Recording
from mjxshift.files import PathLike, check_writable, refuse_to_overwrite, write_atomically

SUFFIXES = (".gif", ".mp4")

_GAP = 4
# Browsers show a GIF's shorter frames for a tenth of a second.
_SHORTEST_GIF_FRAME = 0.02
_LAST_FRAME_SECONDS = 1.0


def check_destination(path: PathLike, overwrite: bool) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise UsageError(f"A video's name ends in {' or '.join(SUFFIXES)}; {path} does not.")
    if suffix == ".mp4" and importlib.util.find_spec("imageio_ffmpeg") is None:
        raise UsageError("An .mp4 needs FFmpeg: pip install imageio-ffmpeg. Or write a .gif.")
    refuse_to_overwrite(path, overwrite)
    check_writable(Path(path).parent)


def write_video(recordings: Sequence[Recording], path: PathLike) -> None:
    """Plays in real time, unless an episode is too long for that. One that has ended stands."""
    stride, steps = (
        max(recording.stride for recording in recordings),
        max(recording.last.step for recording in recordings),
    )
    pictures = []
    for step in range(0, steps + stride, stride):
        panes = [_pane(recording, step) for recording in recordings]
        height = max(len(pane) for pane in panes)
        padded = [np.pad(p, ((0, height - len(p)), (0, _GAP), (0, 0))) for p in panes]
        pictures.append(np.hstack(padded)[:, :-_GAP])
    seconds = max(recordings[0].frame_seconds, _SHORTEST_GIF_FRAME)
    encode = _gif if Path(path).suffix.lower() == ".gif" else _mp4
    write_atomically(path, encode(pictures, seconds))


def _pane(recording: Recording, step: int) -> np.ndarray:
    snapshot = recording.at(step)
    picture = snapshot.picture()
    size = int(np.clip(picture.shape[1] // 22, 9, 24))
    image = Image.fromarray(np.pad(picture, ((5 * size // 2 + 4, 0), (0, 0), (0, 0))))
    standing = f"step {snapshot.step}, return {snapshot.episode_return:.5g}"
    standing += ", ended" if snapshot is recording.last else ""
    ImageDraw.Draw(image).text(
        (4, 2), f"{recording.name}\n{standing}", "white", _font(size), spacing=2
    )
    return np.asarray(image)


_font = functools.cache(ImageFont.load_default)


def _gif(pictures: list[np.ndarray], seconds: float) -> bytes:
    # Pillow's default way of choosing colours takes ten times as long.
    first, *rest = (Image.fromarray(p).quantize(method=Image.Quantize.FASTOCTREE) for p in pictures)
    # A GIF counts hundredths of a second, so the rounding is carried over from frame to frame.
    lengths = 10 * np.diff(np.round(100 * seconds * np.arange(len(pictures))))
    durations = [*lengths.tolist(), 1000 * _LAST_FRAME_SECONDS]
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    return file.getvalue()


def _mp4(pictures: list[np.ndarray], seconds: float) -> bytes:
    # Its way of shielding FFmpeg from Ctrl-C forks the process, which JAX's threads forbid.
    os.environ.setdefault("IMAGEIO_FFMPEG_NO_PREVENT_SIGINT", "1")
    height, width, _ = pictures[0].shape
    even = [np.pad(picture, ((0, height % 2), (0, width % 2), (0, 0))) for picture in pictures]
    return imageio.imwrite(
        "<bytes>", even, plugin="FFMPEG", extension=".mp4", fps=1 / seconds, macro_block_size=1
    )

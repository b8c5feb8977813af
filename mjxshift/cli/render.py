"""`mjxshift render`."""

import math
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from mjxshift.cli import job_options, options
from mjxshift.errors import UsageError
from mjxshift.terminal import say

_SIDE = 360


def command(
    task: Annotated[
        str,
        typer.Argument(
            metavar="TASK", help="A task id, module:callable, a task card, or a result folder."
        ),
    ],
    out: Annotated[
        Path, typer.Option(help="A .gif, or an .mp4, which needs the package imageio-ffmpeg.")
    ] = Path("episode.gif"),
    policy: options.PolicyOption = None,
    grid: options.GridOption = None,
    condition: Annotated[
        str | None,
        typer.Option(
            help="The condition to show, from --grid or else from the default grid. If you give "
            "a task and no condition, it is the only shifted one of --grid. Without a grid, the "
            "nominal episode is shown alone.",
            show_default="a result's worst",
        ),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(help="The episode's seed.", show_default="the grid's, or a result's worst"),
    ] = None,
    camera: Annotated[
        str | None, typer.Option(help="A camera's name or number.", show_default="the task's")
    ] = None,
    width: Annotated[
        int | None, typer.Option(min=1, help="A pane's width in pixels.", show_default=str(_SIDE))
    ] = None,
    height: Annotated[
        int | None, typer.Option(min=1, help="A pane's height in pixels.", show_default=str(_SIDE))
    ] = None,
    backend: Annotated[
        str,
        typer.Option(
            help="opengl is MuJoCo's renderer, jax is the batched one, and auto takes the first "
            "where it works."
        ),
    ] = "auto",
    max_frames: Annotated[
        int,
        typer.Option(
            min=4,
            max=10_000,
            help="An episode plays in real time at about 25 frames a second. If that would take "
            "more frames than this, it plays 2, 4, 8 or more times as fast.",
        ),
    ] = 400,
    engine: options.Engine = "auto",
    overwrite: options.Overwrite = False,
    task_arg: options.TaskArgs = None,
    observation: options.Observation = None,
) -> None:
    """Write a video of an episode in one condition, beside the same episode without shifts.

    Given a result folder, it replays the episode with the lowest score, with that
    result's task, policy, grid and engine; --condition and --seed narrow the
    choice. It runs the same program as evaluate, and warns if the return is not
    the recorded one, as may happen on another machine or after --batch-size. It
    refuses a policy that has changed since, unless --policy names it.

    A hosted task draws itself, and gets --camera, --width and --height as
    arguments if they are given.
    """
    job_options.set_up_jax()
    from mjxshift.evaluation.results.files import RESULTS, load_result
    from mjxshift.evaluation.video.record import record_episodes
    from mjxshift.evaluation.video.select import replay_of_result, replay_of_task
    from mjxshift.evaluation.video.write import check_destination, write_video

    check_destination(out, overwrite)
    chosen = int(camera) if camera and camera.lstrip("-").isdecimal() else camera
    given = {"width": width, "height": height, "camera": chosen}
    view: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if Path(task).name == RESULTS or (Path(task) / RESULTS).is_file():
        if grid is not None or task_arg or engine != "auto":
            raise UsageError("A result has its own --grid, --task-arg and --engine; give none.")
        replay = replay_of_result(load_result(task), policy, condition, seed, view, observation)
    else:
        kwargs = options.key_values(task_arg, "--task-arg")
        replay = replay_of_task(
            task, kwargs, engine, policy, grid, condition, seed, view, observation
        )
    view = {"width": _SIDE, "height": _SIDE, "backend": backend} | view
    with record_episodes(replay.run, replay.names, replay.seed, view, max_frames) as videos:
        write_video(videos, out)
    if replay.run.observation:
        say(f"The policy reads the observation's entry {replay.run.observation}.")
    for video in videos:
        steps, episode_return, _ = video.last
        say(f"{video.name}, seed {replay.seed}: return {episode_return:.6g} in {steps} steps")
    recorded = replay.recorded
    if recorded is not None and not math.isclose(episode_return, recorded, rel_tol=1e-4):
        warnings.warn(
            f"The result has the return {recorded:.6g} for this episode. Another machine, device, "
            "batch size or version rounds differently, and an episode can then take another "
            "course.",
            stacklevel=1,
        )
    say(f"Wrote {out}")

"""`mjxshift collect`."""

from pathlib import Path
from typing import Annotated

import typer

from mjxshift.cli import job_options, options
from mjxshift.errors import UsageError
from mjxshift.terminal import say


def command(
    task: options.TaskArgument,
    steps: Annotated[
        str, typer.Option(metavar="N", help="Record at least N steps, as 1000000 or 1e6.")
    ],
    out: Annotated[Path, typer.Option(help="The folder in which the data set becomes `data`.")],
    policy: Annotated[
        list[str] | None,
        typer.Option(
            help="A policy as for evaluate, `random`, or a run's `checkpoints` folder. Repeat it "
            "for a mix, whose policies share the steps equally.",
            show_default="the task's bundled policy",
        ),
    ] = None,
    shifts: options.Shifts = None,
    arm: Annotated[
        str | None, typer.Option(help="Which of the named lists in --shifts to record under.")
    ] = None,
    noise: Annotated[
        float,
        typer.Option(
            help="The standard deviation of Gaussian noise on the actions, in their units. For "
            "discrete actions, it is the probability of a random action."
        ),
    ] = 0.0,
    seed: Annotated[int, typer.Option(help="The seeds of all episodes follow from it.")] = 0,
    engine: options.Engine = "auto",
    overwrite: options.Overwrite = False,
    task_arg: options.TaskArgs = None,
    transform: options.Transforms = None,
    observation: options.Observation = None,
    device: job_options.Device = "auto",
) -> None:
    """Record a policy's episodes as a Minari data set, in OUT/data.

    This needs the extra `offline`. A run that was stopped starts again from the beginning.
    """
    if arm is not None and shifts is None:
        raise UsageError("--arm names a list in a file; give that file with --shifts.")
    job_options.set_up_jax(device=device)
    from mjxshift.collecting.collect import collect
    from mjxshift.devices import on_device

    arguments = options.task_arguments(task_arg, collect)
    arguments |= {"transforms": transform} if transform else {}
    arguments |= {} if observation is None else {"observation": observation}
    with on_device(device):
        dataset = collect(
            task,
            policy or None,
            steps.replace(",", ""),
            shifts if arm is None else f"{shifts}:{arm}",
            out=out,
            noise=noise,
            seed=seed,
            engine=engine,
            overwrite=overwrite,
            progress=True,
            **arguments,
        )
    for one in dataset.storage.metadata["mjxshift"]["policies"]:
        played = f"{one['steps']:,} steps in {one['episodes']:,} episodes"
        say(f"{one['name']}: {played}, return {one['mean_return']:,.5g}")
    say(f"Wrote {dataset.total_steps:,} steps to {out / 'data'}")

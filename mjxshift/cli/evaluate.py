"""`mjxshift evaluate`."""

from typing import Annotated

import typer

from mjxshift.cli import job_options, options
from mjxshift.terminal import say


def command(
    task: options.TaskArgument,
    policy: options.PolicyOption = None,
    grid: options.GridOption = None,
    shifts: options.Shifts = None,
    episodes: options.Episodes = None,
    seed: options.Seed = None,
    engine: options.Engine = "auto",
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    task_arg: options.TaskArgs = None,
    transform: options.Transforms = None,
    batch_size: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="The number of episodes that run side by side on a core or device.",
            show_default="chosen for the engine and the memory",
        ),
    ] = None,
    resume: job_options.Resume = False,
    distributed: job_options.Distributed = False,
    observation: options.Observation = None,
    device: job_options.Device = "auto",
) -> None:
    """Run a policy over a grid of shifted tasks.

    Without --grid, the shifts of --shifts form the condition `shifted`, which
    runs beside `nominal`. With --grid, they go before the shifts of every
    condition, so that no condition is nominal.

    With --out, a run that was cut short goes on when you repeat the command.
    """
    job_options.set_up_jax(distributed, device=device)
    from mjxshift.cli.tables import print_result
    from mjxshift.devices import on_device
    from mjxshift.evaluation.evaluate import Evaluation, grid_for
    from mjxshift.evaluation.run.variants import TaskVariants
    from mjxshift.job import is_first, together

    with together(), on_device(device):
        arguments = options.key_values(task_arg, "--task-arg")
        arguments |= {"transforms": transform} if transform else {}
        variants = TaskVariants(task, arguments, engine, shifts, observation)
        planned = grid_for(variants, grid, episodes, seed)
        evaluation = Evaluation(variants, policy, planned, options.command_line(), batch_size)
    try:
        result = evaluation.finish(out, overwrite, True, batch_size, resume)
    except KeyboardInterrupt:
        kept = f"What has finished is kept in {out}; the same command goes on from there."
        say(f"Stopped. {kept if out else 'With --out, a run can go on later.'}", error=True)
        raise
    if not is_first():
        return
    print_result(result)
    if out is not None:
        say(f"Wrote results.json, episodes.csv and report.html to {out}")

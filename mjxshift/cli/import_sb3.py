"""`mjxshift import-sb3`."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from mjxshift.cli import options
from mjxshift.files import refuse_to_overwrite
from mjxshift.terminal import say

VecNormalize = Annotated[Path | None, typer.Option(help="The .pkl that `VecNormalize.save` wrote.")]
FrameStack = Annotated[
    int | None, typer.Option(min=1, help="The `n_stack` of a checkpoint's `VecFrameStack`.")
]
NotedTask = Annotated[str | None, typer.Option(help="The task to check it against and to record.")]
MAY_LACK_STATISTICS = (
    "Note: no --vecnormalize was given, and this checkpoint does not show whether it was trained "
    "under VecNormalize. If it was, the policy needs it."
)


def command(
    checkpoint: Annotated[Path, typer.Argument(help="The .zip that `model.save` wrote.")],
    vecnormalize: VecNormalize = None,
    out: Annotated[
        Path | None,
        typer.Option(help="The policy file to write.", show_default="the checkpoint's name, here"),
    ] = None,
    task: NotedTask = None,
    overwrite: options.Overwrite = False,
    frame_stack: FrameStack = None,
) -> None:
    """Turn a Stable-Baselines3 checkpoint into a policy file.

    `mjxshift import` does the same, and also takes other kinds of policy. Checkpoints are pickles,
    which can run code, so import only those that you trust.
    """
    from mjxshift.envs.spec import TaskSpec
    from mjxshift.policies.files import save_policy
    from mjxshift.policies.fitting import fitted_policy
    from mjxshift.policies.sb3 import read_checkpoint

    out = out or Path(f"{checkpoint.name.removesuffix('.zip')}.safetensors")
    refuse_to_overwrite(out, overwrite)
    policy, is_whole = read_checkpoint(checkpoint, vecnormalize, frame_stack)
    if task is not None:
        context = TaskSpec.read(task).context()
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as doubts:
            fitted_policy(policy, context.observation_space, context.action_space)
        for doubt in doubts:
            warnings.warn(doubt.message, stacklevel=1)
            is_whole = False
    save_policy(policy, out, task=task or "", origin=options.command_line(), overwrite=overwrite)
    say(f"Wrote {out}." + (" Its actions match the checkpoint's own." if is_whole else ""))
    if is_whole is None:
        say(MAY_LACK_STATISTICS, error=True)

"""`mjxshift import-sb3`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from mjxshift.cli import options
from mjxshift.files import refuse_to_overwrite


def command(
    checkpoint: Annotated[Path, typer.Argument(help="The .zip that `model.save` wrote.")],
    vecnormalize: Annotated[
        Path | None, typer.Option(help="The .pkl that `VecNormalize.save` wrote.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="The policy file to write.", show_default="the checkpoint's name, here"),
    ] = None,
    task: Annotated[str | None, typer.Option(help="The task to check it against and note.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Turn a Stable-Baselines3 checkpoint into a policy file.

    Checkpoints are pickles, which can run code: import only those that you trust.
    """
    from mjxshift.envs.spec import TaskSpec
    from mjxshift.policies.files import save_policy
    from mjxshift.policies.sb3 import import_sb3

    out = out or Path(f"{checkpoint.name.removesuffix('.zip')}.safetensors")
    refuse_to_overwrite(out, overwrite)
    policy = import_sb3(checkpoint, vecnormalize)
    if task is not None:
        context = TaskSpec.read(task).context()
        policy.fitted(context.observation_space, context.action_space)
    save_policy(policy, out, task=task or "", origin=options.command_line(), overwrite=overwrite)
    print(f"Wrote {out}. Its actions match the checkpoint's own.")
    if vecnormalize is None:
        print(
            "Note: no --vecnormalize was given. A policy trained under VecNormalize needs it.",
            file=sys.stderr,
        )

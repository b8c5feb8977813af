"""`mjxshift import`."""

from pathlib import Path
from typing import Annotated

import typer

from mjxshift.cli import import_sb3, options
from mjxshift.errors import UsageError
from mjxshift.files import refuse_to_overwrite
from mjxshift.terminal import say


def command(
    file: Annotated[
        Path,
        typer.Argument(
            help="An ONNX model, PyTorch's .pt or .pt2, Stable-Baselines3's .zip, or the folder of "
            "a Brax checkpoint."
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(help="The policy file to write.", show_default="the file's name, here"),
    ] = None,
    task: import_sb3.NotedTask = None,
    observation: options.Observation = None,
    action: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The output of an ONNX model that is the action."),
    ] = None,
    vecnormalize: import_sb3.VecNormalize = None,
    frame_stack: import_sb3.FrameStack = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Turn another library's policy into a policy file, which opens without that library.

    The new policy is checked against its source on random observations. Stable-Baselines3's
    checkpoints and .pt2 files hold pickles, which can run code, so import only those that you
    trust.
    """
    from mjxshift.policies.entries import entry_of
    from mjxshift.policies.file_kinds import ONNX, suffix_of
    from mjxshift.policies.files import save_policy
    from mjxshift.policies.importing import read_source

    out = out or Path(f"{file.stem}.safetensors")
    if suffix_of(out) == ONNX:
        raise UsageError("An import writes a *.safetensors file; `mjxshift export` writes ONNX.")
    refuse_to_overwrite(out, overwrite)
    given = {"action": action, "vecnormalize": vecnormalize, "frame_stack": frame_stack}
    policy, is_whole = read_source(file, task, observation, given)
    save_policy(policy, out, task=task or "", origin=options.command_line(), overwrite=overwrite)
    matches = " Its actions match the source's own." if is_whole else ""
    reads = f" It reads the observation's entry {entry_of(policy)}." if entry_of(policy) else ""
    say(f"Wrote {out}.{matches}{reads}")
    if is_whole is None:
        say(import_sb3.MAY_LACK_STATISTICS, error=True)

"""`mjxshift export`."""

from pathlib import Path
from typing import Annotated

import typer

from mjxshift.cli import options
from mjxshift.terminal import say


def command(
    policy: Annotated[
        str,
        typer.Argument(
            help="A policy file, a run's folder, a Brax checkpoint, module:callable, the id of a "
            "task with a bundled policy, or a bundled variant of --task."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The ONNX file to write.")] = Path("policy.onnx"),
    task: Annotated[
        str | None,
        typer.Option(help="The task whose observation it gets.", show_default="the policy's own"),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a policy as an ONNX file, with its normalisation, its head and its memory.

    The file is checked in ONNX Runtime, and the names and shapes of its inputs and outputs are
    printed. It needs the extra `onnx`.
    """
    from mjxshift.policies.export import export_onnx

    export_onnx(policy, out, task=task, overwrite=overwrite)
    import onnx

    graph = onnx.load_model_from_string(out.read_bytes()).graph
    say(f"Wrote {out}, and checked it in ONNX Runtime.")
    for side, values in (("Input", graph.input), ("Output", graph.output)):
        for value in values:
            kind = value.type.tensor_type
            shape = ", ".join(str(one.dim_param or one.dim_value) for one in kind.shape.dim)
            dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
            say(f"{side} {value.name}: {dtype} ({shape})")

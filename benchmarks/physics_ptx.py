"""Assembles the GPU kernels of `physics.py`'s models with NVIDIA's `ptxas`."""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from common import show
from scenes.catalog import Scene

from mjxshift.physics.fused.codegen.cuda import CudaKernel
from mjxshift.physics.fused.engine import FusedEngine
from mjxshift.physics.fused.kernels import ModelKernels
from mjxshift.physics.pytrees import put
from shifts.model.fields import Writes

ARCHITECTURE = "sm_90"


def show_assembled(scenes: list[Scene]) -> None:
    columns = ["Model", "Operations", "Registers", "Spill stores B", "Local memory B"]
    show(f"The step kernel as assembled for {ARCHITECTURE}", columns, list(map(_row, scenes)))


def _row(scene: Scene) -> list[object]:
    cpu = FusedEngine(put(scene.open().model), Writes()).kernels
    kernel: Any = ModelKernels(
        cpu.mj_model, cpu.varying, (), (), cpu.dtype, cpu.bits, CudaKernel
    ).step
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "step.ptx").write_text(kernel.ptx)
        command = ["ptxas", "-v", f"-arch={ARCHITECTURE}", "step.ptx"]
        report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    units = ("registers", "bytes spill stores", "bytes stack frame")
    figures = [re.findall(rf"(\d+) {unit}", report.stderr)[0] for unit in units]
    return [scene.name, kernel.operations, *figures]

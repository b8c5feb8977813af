"""Records scalar arithmetic and turns it into machine code. Nothing here knows physics.

- `tracer.py` has the numbers that record arithmetic, and `control.py` has `when` and the loops.
  `runtime_list.py` and `memory.py` have run-time lists, buffers and tables.
- `lowering.py` writes the record as LLVM code. `cpu.py` makes machine code of it, and `cuda.py`
  PTX.
- `kernel.py` is the JAX operation, and `ffi.py` answers XLA's call. `transfers.py` and
  `thread_transfers.py` copy between XLA's buffers and the lanes or threads.

This example traces a function, compiles it and maps it over a batch:

```python
import jax
import numpy as np

from mjxshift.physics.fused.codegen.cpu import CpuKernel
from mjxshift.physics.fused.codegen.tracer import Graph, select, sqrt

graph = Graph(bits=32)
x = graph.input("x", 0, invariant=False)
assert x * 0.0 + 2.0 == 2.0  # folded while tracing
root = select(x > 0.0, sqrt(abs(x)), 0.0)

kernel = CpuKernel(graph, {"x": ()}, {"root": np.array(root)}, np.dtype("float32"))
roots = jax.vmap(lambda x: kernel(1, {"x": x})["root"])(np.array([-1.0, 4.0, 9.0]))
assert roots.tolist() == [0, 2, 3]
```
"""

"""One kernel per model, with one episode in each vector lane.

`tracer` records scalar arithmetic, the physics modules are written over its numbers, and
`lowering`, `handler` and `kernel` turn the record into machine code that XLA calls.
"""

"""One kernel per model, with one episode in each vector lane or GPU thread.

`codegen` records scalar arithmetic and turns the record into machine code that XLA calls. The
physics is written over its numbers: `smooth` and `constraints` make up a `forward` pass,
`integrators` advance the state with it, and `readout` derives what tasks observe.
"""

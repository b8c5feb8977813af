"""From the rows of the constraints to the acceleration.

The pivoting solver guesses each row's piece from the last acceleration, solves one linear system,
and revises the pieces that the solution contradicts. After six passes it revises only the first
such row, which cannot cycle. A step that is still unsettled after 200 passes counts as unconverged.

Newton's method runs as MuJoCo's does. A solver that the model cuts short is followed pass for pass,
with its warm start, islands and line search, so `qacc_warmstart` is part of such a model's state.
In float32 it also ends when the forces balance to rounding, and where only the minimum matters its
line search is rougher.

The line search follows rules that MuJoCo does not document. They were worked out from the 4.2
library, and their tests will show when a later one differs.
"""

"""One kernel per model, with one episode in each vector lane or GPU thread.

The physics is ordinary Python over NumPy arrays of traced numbers. An element of the model is a
constant unless a shift varies it. Multiplying by a constant zero records nothing, which is how the
sparsity of the tree and the planarity of a robot fall out of general three-dimensional code.

## Where things are

- `codegen/` records arithmetic and turns the record into machine code or PTX that XLA calls.
- `smooth/` has the kinematics, the inertia, the tendons, and the bias, passive and actuator forces.
- `collision/` finds the contacts, `constraints/` makes the rows, and `solvers/` solves them.
- `forward.py` joins those into one forward pass, and `integrators.py` into one step.
- `readout/` has the derived fields, the sensors, and what `mj_setConst` derives.
- `kernels.py` traces a model's kernels: the step, the forward pass, the constants and, if a task
  asks for it, the kinematics alone. `kernel_cache.py` keeps them on disk.
- `coverage.py` holds the refusals, `precision.py` says whether float32 is enough, and `cost.py`
  says whether the kernel is faster than C MuJoCo.
- `engine.py` is the engine interface, `check.py` the check before first use, and `guard.py` the
  guard on frictions.
- `card_check.py` runs that check for a GPU in a process of its own, and `from_accelerator.py` runs
  the host's kernel for a program on a GPU.

## Adding a feature

Write a function like its neighbours and enter it in its table. The tables decide what is covered.

- A vector collider maps two `Geom`s to a list of `Contact`s. It goes in `COLLIDERS` in
  `collision/colliders.py`.
- An equality returns its `Error`. It goes in `EQUALITIES` in `constraints/equalities.py`.
- A transmission goes in `TRANSMISSIONS` in `smooth/transmissions.py`, and a tendon's wrap in
  `WRAPS` in `smooth/tendons.py`.
- An activation goes in `RATES` in `smooth/activation.py`, and a gain or a bias in `GAINS` or
  `BIASES` in `smooth/actuation.py`.
- A sensor goes in `SENSORS` in `readout/sensors.py`.
- A field of the data is a function of `Bodies`. It goes in `DERIVED` in `readout/derived.py`.
- An integrator maps an `IntegratorState` to a `StepOutput`. It goes in `INTEGRATORS` in
  `integrators.py`.

Two kinds of feature have no table, so for them also delete the refusal in `coverage.py`:

- A force is a module like `smooth/fluid.py`. Add it to `passive_forces`, with a `Drag` if it
  depends on velocity.
- A kind of constraint is a `Law` like those of `constraints/laws.py`. Add it to the list of rows in
  `constraints/solver.py`.

Then add the feature to `random_models.py` or `random_scenes.py` in `tests/physics/fused`, whose
models are compared with `mj_step` field by field. A new entry of `COLLIDERS` is tested on thousands
of poses without further work.

## Rules for traced code

- Python's `if` is for the model's structure. For a traced condition use `select`, or `when` to skip
  work that no lane needs.
- Both sides of a `select` are computed, and a row is computed in all lanes if one has it. So keep
  every value finite, for example by dividing by `maximum(TINY, x)`.
- Read numbers as `model["body_mass"]`, so that shifts reach them. `model.mj` is for structure.
- Nothing checks a place in a `Table` or a `Buffer`, so it must be in range in every lane, even in
  one that holds NaN.
"""

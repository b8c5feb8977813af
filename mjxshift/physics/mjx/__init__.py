"""The `mjx` engine: MJX in its JAX and Warp implementations, for any device.

The JAX implementation runs in 32 or 64 bits. It refuses what it would otherwise ignore: the noslip
solver, plugins, delays, the ellipsoid fluid model, polynomial springs and dampers, actuator damping
and armature, early activation, disabled actuator groups, adhesion and moving surfaces. It also
refuses some pairs of shapes, such as cylinder and box.

It only approximates welds, connects, and a servo with damping at its `forcerange` under
`implicitfast`. Its exact contacts are those of a plane with any primitive, of a sphere with a
sphere, capsule or box, and of two capsules. It approximates the others.

No timestep, integrator or contact differs from the task's. The JAX implementation runs MJX's own
stages, with these changes:

- Newton's method stops when the forces balance to within 8 roundings, and a line search when its
  slope has fallen a hundredfold. MJX runs every line search to its limit, and waits for a tolerance
  that float32 cannot reach. A step that is unsolved after 50 passes counts in `state.unconverged`.
- In float32 no row is more than 8,192 times as stiff as the mass that it holds. Beyond that, as
  with a friction under about 0.03, rounding erases the mass and the step turns NaN. At the cap,
  forces are good to about 0.1%, and a contact that would stick creeps.
- PGS and CG models are solved by Newton's method, since all three seek the same minimum.
- The stages of RK4 are a loop, so one forward pass compiles instead of four.
- Only the state and the fields that the task reads pass between steps, so XLA drops the work for
  the rest.

A model with capstan friction, or with fewer than 10 solver `iterations`, keeps MJX's own solver and
its settings. With Newton's method on JAX that gives MuJoCo's numbers. Under any other settings with
which MuJoCo stops short of convergence (see `physics/convergence.py`), `auto` takes the `mujoco`
engine, and an MJX engine that is named warns.

The derivative of a constraint force comes from the balance of forces and not from the solver's
passes. `jax.grad` does not pass through MJX's own solver, but `jax.jvp` does.

Warp keeps the contacts of a whole batch in one pool, with room for up to 96 an episode. A step that
overflows it also counts in `unconverged`. A model asks for more with `<custom><numeric
name="max_contact_points" data="200"/></custom>`. Geoms that are welded to the world follow a
shifted `body_pos`, although Warp alone would leave them behind. Warp builds its kernels at first
use, in about a minute, and keeps them in a cache of its own.
"""

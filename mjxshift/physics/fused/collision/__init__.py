"""Which geoms touch, and where.

These pairs of shapes collide in the vector lanes:

- A plane with a sphere, capsule, box, cylinder or ellipsoid.
- A sphere with a sphere, capsule, box or cylinder.
- A capsule with a capsule or box, and a box with a box.
- A height field with a sphere or box. MuJoCo takes the poses whose answer depends on its search, as
  for a sunken sphere or a box that lies exactly flat, and those with margins or at the rim.

For all other pairs the kernel culls in the lanes, and calls MuJoCo's own collider, one lane at a
time, for the few that are left. For that a thread borrows a workspace, which has its own `mjData`
and its own sizes of geoms beside the shared meshes. Rays at meshes go to MuJoCo too, as do those
that start beside or under a height field.

Noslip depends on the order of the contacts. So does a contact sensor, unless it reads only `found`,
uses `netforce`, or reads `dist` or `normal` with `mindist`. MuJoCo's colliders then find all
contacts.

The culling first tests a fixed body against one box around all that moves, then the bodies' spheres
and boxes, and then the geoms'. `clearances.py`, `slides.py` and `wrists.py` spare the calls for
geoms that are near without touching.
"""

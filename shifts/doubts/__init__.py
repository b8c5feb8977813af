"""Why an edit of an entity does nothing, or not what its parameter's name says.

An edit always writes the field in the table of parameters. It is checked against each part of the
model that it changes, and a `ShiftWarning` tells you where that does not have the effect that its
name suggests.

- `geom_friction` does not decide a contact that has a `<pair>`, is under the override flag, or is
  with a geom of more friction or priority. Use `contact_friction`.
- `actuator_gear` is not the strength of a servo, damper, muscle, DC motor or adhesion actuator, of
  a gear with several entries, or of a motor that its joint's force limit caps. Use
  `actuator_strength`.
- `actuator_gain` and `servo_gain` are not the strength of a damper, muscle or DC motor. Nor is
  `actuator_gain` that of a servo, or of an actuator under a force limit. Use `actuator_strength`.
- `body_pos` and `body_pos_xyz` do not move a free or mocap body. Use `freejoint_pos`.
- `body_inertia` changes only the first axis. If the body turns about others, use
  `body_inertia_xyz`.
- `geom_size` scales only one axis of a box or an ellipsoid. Use `geom_size_xyz`. Neither resizes a
  mesh or a height field, which needs another asset or `terrain_height`.
- For `dof_damping`, `dof_armature` and `dof_frictionloss`, the name of a ball or free joint means
  only its first degree of freedom. List the numbers of all of them.
- `gravity` and `wind` edit one axis. For a vector that does not lie along it, give `index: all`.

There is also a warning where an edit has nothing to act on: a zero that is scaled, the mass of a
fixed body, the range of an unlimited joint, a geom that touches nothing, a feature that a flag
disables, or a push in a direction that no joint allows. With `all` or a pattern, you get this
warning only if it holds for every part that they match. Each item of a list is judged by itself.
"""

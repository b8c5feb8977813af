"""Gymnasium's MuJoCo tasks are here in versions 5 and 4, as in `Hopper-v5` and `Hopper-v4`.

They are `Ant`, `HalfCheetah`, `Hopper`, `Humanoid`, `HumanoidStandup`, `InvertedPendulum`,
`InvertedDoublePendulum`, `Pusher`, `Reacher`, `Swimmer` and `Walker2d`. They take Gymnasium's
constructor arguments, `xml_file` included, and give its `info` keys.

- In `Reacher`, `start` also takes `goal`, the target's x and y.
- There is no `Pusher-v4`, which Gymnasium cannot run on this MuJoCo.
- `Pusher-v5s` is RobustRLlib's variant. Its cylinder weighs 0.24 kg instead of 8 mg, and its geoms
  are named `object_geom` and `goal_geom`, so that their mass and friction can be shifted.
"""

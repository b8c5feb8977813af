"""The Adroit hand of Gymnasium-Robotics opens a door. It needs the extra `robotics`.

The ids are `AdroitHandDoor-v1` and `AdroitHandDoorSparse-v1`, whose `reward_type` is `dense` and
`sparse`. `start` takes `qpos`, `qvel` and `door_body_pos`. The Gymnasium environments also take
these as `options={"initial_state_dict": ...}`. To make the latch stick, shift `dof_frictionloss`
with the `index` `latch`; to weaken the hand, shift `actuator_strength`.

Gymnasium-Robotics changed the dense reward in 1.2.1 without a new id, and prints a notice about it.
The native task has the reward of 1.4.2, which *adds* a tenth of the distance from the palm to the
handle. The original has that of the installed package. The score's anchors, -56.51 and 2880.57, are
RobustRLlib's.
"""

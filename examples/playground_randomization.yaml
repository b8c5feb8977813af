# The ranges with which MuJoCo Playground randomises its legged robots, drawn afresh for each episode.
# `base` and `actuated` find the parts of any robot that has a floating base.
- {target: dynamics, mode: uniform, params: {param: contact_friction, low: 0.4, high: 1.0, operation: set, nominal: 0.7}}
- {target: dynamics, mode: uniform, params: {param: dof_frictionloss, index: actuated, low: 0.9, high: 1.1, independent: true}}
- {target: dynamics, mode: uniform, params: {param: dof_armature, index: actuated, low: 1.0, high: 1.05, independent: true}}
- {target: dynamics, mode: uniform, params: {param: body_mass, index: all, low: 0.9, high: 1.1, independent: true}}
- {target: dynamics, mode: uniform, params: {param: body_mass, index: base, low: -1.0, high: 1.0, operation: add}}
- {target: dynamics, mode: uniform, params: {param: body_com, index: base, low: -0.05, high: 0.05, operation: add}}
- {target: dynamics, mode: uniform, params: {param: joint_zero, low: -0.05, high: 0.05, operation: add, independent: true}}

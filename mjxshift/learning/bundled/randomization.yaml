# The shifts that the bundled `dr` policies were trained under, drawn afresh for each episode.
- {target: dynamics, mode: uniform, params: {param: gravity, low: 0.9, high: 1.1}}
- {target: dynamics, mode: uniform, params: {param: body_pos_xyz, index: all, low: 0.9, high: 1.1}}
- {target: dynamics, mode: uniform, params: {param: actuator_gear, index: all, low: 0.9, high: 1.1}}

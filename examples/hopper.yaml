# yaml-language-server: $schema=../docs/grid.schema.json
# The grid behind the README's picture.
episodes: 20
grid:
- name: nominal
- name: gravity
  shifts:
  - {target: dynamics, mode: scale, params: {param: gravity, factor: {range: [0.4, 1.8], steps: 15}}}
- name: sensor noise
  shifts:
  - {target: observation, mode: gauss, params: {sigma: {range: [0, 0.05], steps: 11}}}
- name: action delay
  shifts:
  - {target: latency, mode: fixed, params: {steps: [0, 1, 2, 3, 4, 5, 6]}}
- name: gravity, motors
  shifts:
  - {target: dynamics, mode: scale, params: {param: gravity, factor: &wide {range: [0.4, 1.8], steps: 29}}}
  - {target: dynamics, mode: scale, params: {param: actuator_gear, index: all, factor: *wide}}
- name: mass, friction
  shifts:
  - {target: dynamics, mode: scale, params: {param: body_density, index: all, factor: *wide}}
  - {target: dynamics, mode: scale, params: {param: geom_friction, index: all, factor: *wide}}
- name: damping, armature
  shifts:
  - {target: dynamics, mode: scale, params: {param: dof_damping, index: all, factor: {range: [0, 10], steps: 21}}}
  - {target: dynamics, mode: scale, params: {param: dof_armature, index: all, factor: *wide}}

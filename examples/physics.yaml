# Gravity, the limbs' lengths and the motors' gear, each times 0.6 to 1.4.
episodes: 20
seed: 10000
grid:
- name: nominal
- name: gravity Q1
  axis: gravity
  quartile: 1
  shifts: [{target: dynamics, mode: scale, params: {param: gravity, factor: [0.9, 1.1]}}]
- name: gravity Q2
  axis: gravity
  quartile: 2
  shifts: [{target: dynamics, mode: scale, params: {param: gravity, factor: [0.8, 1.2]}}]
- name: gravity Q3
  axis: gravity
  quartile: 3
  shifts: [{target: dynamics, mode: scale, params: {param: gravity, factor: [0.7, 1.3]}}]
- name: gravity Q4
  axis: gravity
  quartile: 4
  shifts: [{target: dynamics, mode: scale, params: {param: gravity, factor: [0.6, 1.4]}}]
- name: morphology Q1
  axis: morphology
  quartile: 1
  shifts: [{target: dynamics, mode: scale, params: {param: body_pos_xyz, index: all, factor: [0.9, 1.1]}}]
- name: morphology Q2
  axis: morphology
  quartile: 2
  shifts: [{target: dynamics, mode: scale, params: {param: body_pos_xyz, index: all, factor: [0.8, 1.2]}}]
- name: morphology Q3
  axis: morphology
  quartile: 3
  shifts: [{target: dynamics, mode: scale, params: {param: body_pos_xyz, index: all, factor: [0.7, 1.3]}}]
- name: morphology Q4
  axis: morphology
  quartile: 4
  shifts: [{target: dynamics, mode: scale, params: {param: body_pos_xyz, index: all, factor: [0.6, 1.4]}}]
- name: gear Q1
  axis: gear
  quartile: 1
  shifts: [{target: dynamics, mode: scale, params: {param: actuator_gear, index: all, factor: [0.9, 1.1]}}]
- name: gear Q2
  axis: gear
  quartile: 2
  shifts: [{target: dynamics, mode: scale, params: {param: actuator_gear, index: all, factor: [0.8, 1.2]}}]
- name: gear Q3
  axis: gear
  quartile: 3
  shifts: [{target: dynamics, mode: scale, params: {param: actuator_gear, index: all, factor: [0.7, 1.3]}}]
- name: gear Q4
  axis: gear
  quartile: 4
  shifts: [{target: dynamics, mode: scale, params: {param: actuator_gear, index: all, factor: [0.6, 1.4]}}]

# The methods with an adversary on Hopper, each with its defaults, under the threats that they are for.
#
#     mjxshift benchmark examples/threats.yaml --out threats
tasks: [Hopper-v5]
seeds: 3
statistic: std

methods:
  PPO: ppo
  # With as much exploration as RARL and ATLA have, and no adversary.
  PPO-entropy: {algo: ppo, entropy: 0.01}
  RARL: rarl
  ATLA: atla
  ATLA-SA: atla_sa
  action-robust: action_robust

grid:
  episodes: 50
  seed: 10000
  grid:
  - name: nominal
  - name: attack
    shifts: [{target: observation, mode: adversarial, params: {eps: {values: [0.02, 0.05]}}}]
  - name: push
    shifts:
    - {target: dynamics, mode: push, params: {force: [60, 120], interval: 250, duration: 12, direction: random_x}}
  - name: action noise
    shifts: [{target: action, mode: gauss, params: {sigma: {values: [0.1, 0.3]}, clip_first: true}}]

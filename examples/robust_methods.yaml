# Seven methods on three tasks, as in RobustRLlib's published table. docs/robust-methods.md has the result.
#
#     mjxshift benchmark examples/robust_methods.yaml --out paper
#
# The settings were chosen on other seeds than these.
tasks: [Hopper-v5, Walker2d-v5, HalfCheetah-v5]
seeds: 3
statistic: std
grid: physics.yaml

x-sac: &sac
  activation: elu
  num_envs: 64
  actor_batch_size: 128
  tau: 0.1
  per_task:
    Hopper-v5: &hopper
      steps: 1.5e6
      critics: 1
      gradient_steps: 20
      learning_rate: 0.003
      target_entropy: -0.1
      buffer_size: 1e6
    Walker2d-v5: &walker
      steps: 2.5e6
      gradient_steps: 12
      learning_rate: 0.004
      target_entropy: -0.3
      gamma: 0.99
      n_step: 3
    HalfCheetah-v5: &cheetah
      steps: 2.5e6
      critics: 1
      gradient_steps: 16
      learning_rate: 0.004
      target_entropy: -0.25
      gamma: 0.98
      n_step: 2
      buffer_size: 2e5
      # Without these two, some seeds learn to run on their back.
      early_episode_steps: 96
      initial_temperature: 0.2

methods:
  PPO:
    algo: ppo
    per_task: {Hopper-v5: {entropy: 0.01}}
  SAC: {algo: sac, <<: *sac}
  DR-SAC:
    algo: sac
    <<: *sac
    per_task: {Hopper-v5: *hopper, Walker2d-v5: *walker, HalfCheetah-v5: {<<: *cheetah, steps: 5e6}}
    shifts:
    - {target: dynamics, mode: uniform, params: {param: gravity, low: 0.9, high: 1.1}}
    - {target: dynamics, mode: uniform, params: {param: body_pos_xyz, index: all, low: 0.9, high: 1.1}}
    - {target: dynamics, mode: uniform, params: {param: actuator_gear, index: all, low: 0.9, high: 1.1}}
  RARL: rarl
  ATLA:
    algo: atla
    per_task: &atla {HalfCheetah-v5: {steps: 5e6, gamma: 0.98, gae_lambda: 0.9}}
  ATLA-SA: {algo: atla_sa, per_task: *atla}
  RSC: {algo: rsc, <<: *sac}

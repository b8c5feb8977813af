# The offline methods on Hopper, from nominal and from randomised data. docs/offline.md has the result.
#
#     python benchmarks/offline.py --out offline
#
# records the data sets in offline/data, and runs this file there.
tasks: [Hopper-v5]
seeds: 3
statistic: std
grid: physics.yaml

x-nominal: &nominal {dataset: data/Hopper-v5/medium}
x-randomised: &randomised {dataset: data/Hopper-v5/randomised}

methods:
  BC: {algo: bc, <<: *nominal}
  IQL: {algo: iql, <<: *nominal}
  TD3-BC: {algo: td3_bc, <<: *nominal}
  RORL: {algo: rorl, <<: *nominal}
  ATLA-IQL: {algo: atla_iql, <<: *nominal}
  BC-randomised: {algo: bc, <<: *randomised}
  IQL-randomised: {algo: iql, <<: *randomised}
  TD3-BC-randomised: {algo: td3_bc, <<: *randomised}
  RORL-randomised: {algo: rorl, <<: *randomised}
  ATLA-IQL-randomised: {algo: atla_iql, <<: *randomised}

"""A movement-primitive variant runs a task as a black box, and has two spellings of its id.

| Task | Variant | Other spelling |
|---|---|---|
| `Reacher5d-v0` | `Reacher5dDMP-v0` | `fancy_DMP/Reacher5d-v0` |
| `Reacher-v2` | `ReacherProMP-v2` | `gym_ProMP/Reacher-v2` |
| `dmc:reacher-easy` | `dmc_reacher-easy_dmp-v0` | `dm_control_DMP/reacher-easy-v0` |
| `metaworld:button-press-v2` | `ButtonPressDMP-v2` | `metaworld_DMP/button-press-v2` |

A variant is native or hosted as its task is. Arguments of `load` or `make` that do not configure
the black box go to the task. The settings below are those in which a variant departs from the
defaults of its type.
"""

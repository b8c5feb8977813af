"""Meta-World's fifty tasks for the Sawyer arm need the extra `metaworld`.

An id is `metaworld:NAME-v3`, with one of these names:

- Moving a puck: `reach`, `reach-wall`, `push`, `push-back`, `push-wall`, `pick-place`,
  `pick-place-wall`.
- Carrying: `basketball`, `bin-picking`, `hand-insert`, `pick-out-of-hole`, `shelf-place`.
- Sweeping and sliding: `soccer`, `sweep`, `sweep-into`, `plate-slide`, `plate-slide-back`,
  `plate-slide-side`, `plate-slide-back-side`.
- Buttons: `button-press`, `button-press-wall`, `button-press-topdown`, `button-press-topdown-wall`,
  `coffee-button`.
- Opening and closing: `door-open`, `door-close`, `door-lock`, `door-unlock`, `drawer-open`,
  `drawer-close`, `window-open`, `window-close`, `box-close`.
- Handles: `handle-press`, `handle-press-side`, `handle-pull`, `handle-pull-side`, `dial-turn`,
  `faucet-open`, `faucet-close`, `lever-pull`.
- Parts and tools: `assembly`, `disassemble`, `peg-insert-side`, `peg-unplug-side`, `hammer`,
  `stick-push`, `stick-pull`, `coffee-push`, `coffee-pull`.

`metaworld/NAME-v3` and the `-v2` ids are other spellings of the same task, so that code written for
Fancy Gym runs. Meta-World 3 renamed its `-v2` tasks to `-v3`, and its default reward is
`reward_function_version="v2"`.

**Actions and observations**

The action is 4 numbers from -1 to 1. Three move the hand's target by up to 1 cm in x, y and z, and
the fourth closes the fingers. An episode has 500 steps of 0.0125 s, and success does not end it.
`info` has `success`, `near_object`, `grasp_success`, `grasp_reward`, `in_place_reward`,
`obj_to_target` and `unscaled_reward`.

| Entries of the observation | Content |
|---|---|
| `0:3` | The hand's position |
| `3` | The gap between the fingers |
| `4:7`, `7:11` | The object's position and quaternion |
| `11:18` | The same for a second object |
| `18:36` | The previous step's first 18 entries |
| `36:39` | The goal, or zeros with the argument `goal_observable=False` |

Only the original has `reward_function_version="v1"`, and it takes `render_mode` and `camera_name`
as its own arguments.

**Starts**

Each reset draws a new layout, where Meta-World's benchmarks choose among 50 frozen ones. To fix a
layout, give the positions `object` and `goal` in `start`, which also takes `mocap_pos`.

`object` is the loose object, or else the fixture, such as the drawer. In `coffee-button` it is the
machine, and in `peg-unplug-side` it is the block. Where the goal is tied to the object, giving
either one places both. The plates always start in one place and take no `object`. `bin-picking`,
`hammer` and `sweep-into` have one goal and take no `goal`.

An episode begins after the hand has travelled to its start for 250 physics steps. Most tasks
compute that once. In nine, the arm or the object can hit the fixture on the way, so each reset
simulates it, at the cost of 50 steps. They are `box-close`, `disassemble`, `door-lock`,
`door-unlock`, `peg-unplug-side` and the four `handle-` tasks. With `AutoReset`, use `step_batch`
for them, since `jax.vmap(env.step)` pays for a reset at every step. A reset's steps do not count as
`unconverged`. In float32 the solver gives up in three of ten resets of `peg-unplug-side`, whose
plug can begin inside its block.

**What differs from Meta-World**

The native tasks load Meta-World's own model files. Its oddities are kept, since published figures
rest on them; `window-close`, for example, shows a shut window in its first observation.

- The arm settles into its starting pose in the nominal model, and shifts act after that.
- The faucets' head may not collide with its stem. The two meet exactly and never collide in the
  original, but in float32 their friction would halve the handle's speed.
- Sensors are added for the pads' contact forces, where `grasp_success` reads them.
"""

"""`original:ID` runs the task ID by its suite's own code, as a hosted task.

It exists for every id of Meta-World, DeepMind Control and Adroit, and for Meta-World's primitive
variants. `engine="hosted"` gives the same under the task's own id. Gymnasium's originals are
`gymnasium:ID`.

Some ids go to their original without being asked, so that programs written for its class keep
working. They are Meta-World's forty tasks outside MT10 and their variants, the Adroit door, and the
DeepMind Control domains `dog`, `humanoid_CMU`, `lqr`, `manipulator`, `quadruped` and `stacker`.
These rules hold for them:

- `load`, `make_vec`, `evaluate`, `search` and `train` run the native task. A native batch has no
  `envs`, and no attributes of the original's class.
- `make`, `make_robust` and `gymnasium.make` run the original, with its attributes, methods,
  pictures and seeds. Its `reset` also takes `qpos` and `qvel` as options.
- With `engine="mujoco"` or `engine="fused"`, or with an argument that only the native task has,
  those three run the native task, with all its `start` keys.
- A transform that only hosted tasks take selects the original. So does an argument that only the
  original has, such as `reward_function_version="v1"`, with a warning. `load` refuses both.
- Resuming a training run, replaying a result, or comparing policies with a result uses the kind
  that the run or the result was made on.
"""

"""How well Go1 walks after the default training, on one core. It needs MENAGERIE_ROOT.

    python benchmarks/training_robot.py [--seeds 3] [--policy FILE ...]

It trains once for each seed, in a new process and with compilation included, and plays each policy
on the nominal task beside a robot that stands still, the bundled policy and any files given, such
as Playground's own `go1_policy.onnx`. With `--seeds 0` it trains nothing.
"""

import argparse
from typing import Any

from common import pin, show

pin()

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
from training import in_new_process, timed_ppo  # noqa: E402

import mjxshift  # noqa: E402
from mjxshift.policies.find import find_policy  # noqa: E402
from mjxshift.policies.fitting import fitted_to_env  # noqa: E402

GO1 = "playground:Go1JoystickFlatTerrain"
EPISODES, STEPS = 256, 1000
# Where `privileged_state` has the command, and the true forward, sideways and turning speed.
COMMAND, VELOCITY = np.array([45, 46, 47]), np.array([57, 58, 50])


def figures(env: Any, policy: Any) -> list[str]:
    """The errors are means over the steps before a fall."""
    act = fitted_to_env(policy, env)

    def step(state: Any, _: None) -> tuple[Any, Any]:
        after, counts = env.step(state, act(state.obs)), ~state.idle
        miss = after.obs["privileged_state"][VELOCITY] - state.obs["privileged_state"][COMMAND]
        found = counts * after.reward, counts, jnp.linalg.norm(miss[:2]), jnp.abs(miss[2])
        return after.replace(idle=state.idle | after.terminated), found

    def episode(key: jax.Array) -> Any:
        last, found = jax.lax.scan(step, env.reset(key), length=STEPS)
        return last.idle, *found

    keys = jax.random.split(jax.random.key(0), EPISODES)
    fell, rewards, counts, linear, angular = jax.device_get(jax.jit(jax.vmap(episode))(keys))
    returns = [rewards[:, :steps].sum(1).mean() for steps in (STEPS // 2, STEPS)]
    errors = [error[counts].mean() for error in (linear, angular)]
    return [*(f"{value:.2f}" for value in returns + errors), f"{100 * fell.mean():.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--policy", nargs="+", default=[])
    options = parser.parse_args()
    env = mjxshift.load(GO1)
    rows = [["standing still", *figures(env, np.zeros(12, np.float32)), ""]]
    for source in ["default", *options.policy]:
        policy, name = find_policy(source, GO1)
        rows.append([name, *figures(env, policy), ""])
    for seed in range(options.seeds):
        seconds, _, policy = in_new_process(timed_ppo, GO1, seed)
        rows.append([f"seed {seed}", *figures(env, policy), f"{seconds / 60:.1f}"])
    columns = ["return, 500 steps", "1,000 steps", "error, m/s", "rad/s", "falls, %", "CPU minutes"]
    show(f"{GO1}, {EPISODES} episodes", ["policy", *columns], rows)

"""`mjxshift render`, and the viewer behind it."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import gymnasium
import imageio.v3 as imageio
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxshift
from mjxshift.cli import main
from mjxshift.policies.policy import ConstantPolicy
from tests.quick import unoptimised  # noqa: F401
from tests.rendering import opengl
from tests.toys import Countdown, grid_of, scale

SIZE = ["--width", 40, "--height", 24]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Lamp(Countdown):
    """Its picture is red in the measure of the step, and green in that of the pay."""

    start_keys = ("length",)

    def reset(self, scene, key, start, physics):
        drawn = super().reset(scene, key, start, physics)
        return drawn.with_data(length=start.get("length", drawn.data["length"]))

    def render(self, scene, width, height):
        colour = jnp.array([8 * scene.t, 100 * scene.model["pay"], 0])
        return jnp.broadcast_to(colour, (height, width, 3)).astype(jnp.uint8)


class HostedLamp(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        return np.zeros(1, np.float32), 1.0, self.t == 5, False, {}

    def render(self):
        return np.full((24, 40, 3), (40 * self.t, 0, 0), np.uint8)


@pytest.fixture
def render(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mjxshift.save_policy(ConstantPolicy(np.zeros(1, np.float32)), "idle.safetensors")

    def render(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(["render", *map(str, arguments)])
        return ended.value.code, *capsys.readouterr()

    return render


def corners(path):
    """The colours at the bottom of the left and of the right pane, in each frame."""
    frames = imageio.imread(path, index=None).astype(int)
    return frames[:, -4, 4, :3], frames[:, -4, -4, :3]


def test_the_worst_episode_is_replayed_beside_the_nominal_one(render):
    sampler = mjxshift.TaskSampler(f"{__name__}:Lamp", {"length": [9, 4, 20]})
    grid = grid_of(rich=[scale("pay", 2.0)], poor=[scale("pay", 0.5)])
    mjxshift.evaluate(sampler, "idle.safetensors", grid, out="results")
    status, out, err = render("results", *SIZE)
    assert (status, err) == (0, "")
    assert "nominal, seed 10000: return 4 in 4" in out and "poor, seed 10000: return 2 in 4" in out
    left, right = corners("episode.gif")
    np.testing.assert_allclose(left, [[8 * t, 100, 0] for t in range(5)], atol=4)
    np.testing.assert_allclose(right, [[8 * t, 50, 0] for t in range(5)], atol=4)
    assert "exists" in render("results")[2]

    chosen = ["--condition", "rich", "--seed", 10001, "--max-frames", 8, "--overwrite"]
    assert "rich, seed 10001: return 40 in 20" in render("results", *SIZE, *chosen)[1]
    np.testing.assert_allclose(corners("episode.gif")[1][:, 0], range(0, 161, 32), atol=4)

    other = ConstantPolicy(np.ones(1, np.float32))
    mjxshift.save_policy(other, "idle.safetensors", overwrite=True)
    assert "has changed" in render("results", "--overwrite")[2]


def test_a_hosted_task_is_filmed_as_an_mp4(render):
    pytest.importorskip("imageio_ffmpeg")
    status, out, _ = render(
        f"{__name__}:HostedLamp", "--policy", "idle.safetensors", "--out", "a.mp4"
    )
    assert status == 0 and "return 5 in 5 steps" in out
    np.testing.assert_allclose(corners("a.mp4")[0][:, 0], [0, 80, 160, 200], atol=10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "film.avi"], ".gif or .mp4"),
        (["--condition", "pay_0.71"], "pay_0.7"),
        (["--backend", "vulkan"], "opengl"),
        (["--grid", "two.yaml"], "--condition: a, b"),
    ],
)
def test_mistakes_are_named(render, arguments, message):
    Path("two.yaml").write_text(str(grid_of(a=[scale("pay", 2)], b=[scale("pay", 3)])))
    status, _, err = render(f"{__name__}:Lamp", "--policy", "idle.safetensors", *arguments)
    assert status == 2 and message in err and not Path("episode.gif").exists()


@pytest.mark.parametrize(
    ("task", "state", "towards"),
    [
        ("CartPole-v1", [1, 0, 0.2, 0], (1, 1)),
        ("Pendulum-v1", [1, 0], (-1, 1)),
        ("Acrobot-v1", [1, 0, 0, 0], (1, -1)),
        ("MountainCar-v0", [0.5, 0], (1, 1)),
    ],
)
def test_a_classic_task_is_drawn_where_gymnasium_has_it(task, state, towards):
    env = mjxshift.load(task)
    begun = jax.jit(env.reset)(jax.random.key(0), {"state": np.float32(state)})
    picture = mjxshift.Viewer(env, width=90, height=60).render(begun).astype(int)
    rows, columns = np.nonzero(picture[..., 2] > picture[..., 0] + 100)
    assert (np.sign(columns.mean() - 44.5), np.sign(30.5 - rows.mean())) == towards


BOTH_BACKENDS = """
import jax, numpy as np, mjxshift
jax.config.update("jax_disable_most_optimizations", True)
from tests.rendering.still_life import StillLife
from tests.toys import shift
shifts = [
    shift("appearance", "hue", geom="crate", degrees=120),
    shift("appearance", "translate", param="cam_pos", index="front", offset=[0.5, 0, 0]),
]
env = mjxshift.load(StillLife(), shifts, engine="mujoco")
state = jax.jit(env.reset)(jax.random.key(0))
for backend in ("opengl", "jax"):
    with mjxshift.Viewer(env, width=80, height=60, backend=backend) as viewer:
        np.save(f"{folder}/{backend}.npy", viewer.render(state))
"""


@pytest.mark.slow
def test_both_backends_show_the_shifted_model(tmp_path):
    opengl.require()
    code, root = f"folder = {str(tmp_path)!r}\n{BOTH_BACKENDS}", Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", code], env=opengl.ENVIRONMENT, cwd=root, check=True)
    theirs, ours = (np.load(tmp_path / f"{name}.npy").astype(int) for name in ("opengl", "jax"))
    green = [picture[..., 1] > 2 * picture[..., ::2].max(-1) + 20 for picture in (theirs, ours)]
    assert (green[0] & green[1]).sum() > max(150, 0.75 * (green[0] | green[1]).sum())
    assert np.median(abs(theirs - ours)) < 4

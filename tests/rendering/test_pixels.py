"""Pixel observations, against MuJoCo's own renderer and under every appearance mode."""

import copy

import jax
import mujoco
import numpy as np
import pytest

import mjxshift
from mjxshift.envs.resolve import resolve
from mjxshift.physics.pytrees import put
from tests import quick
from tests.rendering import opengl
from tests.rendering.still_life import StillLife
from tests.toys import shift

WIDTH, HEIGHT = 80, 60
CHANNELS = ("rgb", "depth", "segmentation")
LOOKS = "geom_rgba mat_rgba light_diffuse light_ambient light_pos cam_pos cam_quat cam_fovy"
CONDITIONS = {
    "nominal": None,
    "hue": ("hue", {"geom": "arm", "degrees": 120}),
    "hue of a material": ("hue", {"geom": "crate", "degrees": 120}),
    "tint of a material": ("tint", {"geom": "crate", "degrees": 240}),
    "swap with a material": ("swap", {"geom_a": "crate", "geom_b": "egg"}),
    "material": ("set", {"param": "mat_rgba", "index": "red", "value": [0, 1, 1, 1]}),
    "dim": ("scale", {"param": "light_diffuse", "index": "all", "factor": 0.3}),
    "ambient": ("set", {"param": "light_ambient", "index": "sun", "value": [0.4, 0, 0]}),
    "lamp": ("translate", {"param": "light_pos", "index": "spot", "offset": [-3, 0, 0]}),
    "camera": ("translate", {"param": "cam_pos", "index": "front", "offset": [0.3, 0, 0]}),
    "roll": ("translate", {"param": "cam_quat", "index": "front", "offset": [0, 0, 0.1, 0]}),
    "zoom": ("uniform", {"param": "cam_fovy", "index": "front", "low": 0.6, "high": 0.8}),
    "glare": ("gauss", {"param": "light_diffuse", "index": "sun", "mu": 1.8, "sigma": 0.05}),
    "wide": ("loguniform", {"param": "cam_fovy", "index": "front", "low": 1.2, "high": 1.5}),
}


@pytest.fixture(scope="module")
def episodes():
    """By condition, for one key: the first observation, the model's looks and the next state."""
    task = mjxshift.with_pixels(StillLife(), WIDTH, HEIGHT, CHANNELS, keep_state=True)
    conditions = [
        {"name": name, "shifts": [shift("appearance", edit[0], **edit[1])] if edit else []}
        for name, edit in CONDITIONS.items()
    ]
    env = mjxshift.load(mjxshift.TaskSampler(task, conditions=conditions), engine="mujoco")

    def begin(number):
        state = env.reset(jax.random.key(3), {"task_number": number})
        looks = {name: getattr(env.model(state), name) for name in LOOKS.split()}
        after = env.step(state, np.ones(1))
        return {**state.obs, "looks": looks, "next": (after.obs["state"], after.reward)}

    found = jax.device_get(quick.jit(jax.vmap(begin))(np.arange(len(CONDITIONS))))
    rows = [jax.tree.map(lambda x, i=i: x[i], found) for i in range(len(CONDITIONS))]
    assert {name: rows[0][name] for name in (*CHANNELS, "state")} in env.observation_space
    return dict(zip(CONDITIONS, rows, strict=True))


@pytest.fixture(scope="module")
def references(episodes, tmp_path_factory):
    nominal, views = StillLife().make_model(), []
    for episode in episodes.values():
        model = copy.copy(nominal)
        for name, value in episode["looks"].items():
            setattr(model, name, value)
        model.cam_quat /= np.linalg.norm(model.cam_quat, axis=1, keepdims=True)
        views.append((model, episode["state"][: model.nq], "front"))
    pictures = opengl.pictures(views, WIDTH, HEIGHT, tmp_path_factory.mktemp("opengl"))
    return dict(zip(episodes, pictures, strict=True))


def assert_agree(ours, theirs, colour_error=5):
    assert (ours["segmentation"] == theirs["segmentation"]).all(-1).mean() > 0.98
    seen = theirs["segmentation"][..., 0] >= 0
    assert np.median(abs(ours["depth"].squeeze() / theirs["depth"] - 1)[seen]) < 1e-3
    if colour_error is not None:
        assert abs(ours["rgb"].astype(int) - theirs["rgb"])[seen].mean() < colour_error


def pixels_of(episode, geom):
    label = StillLife().make_model().geom(geom).id, int(mujoco.mjtObj.mjOBJ_GEOM)
    return (episode["segmentation"] == label).all(-1)


@pytest.mark.parametrize("name", CONDITIONS)
def test_pictures_agree_with_mujoco(episodes, references, name):
    assert_agree(episodes[name], references[name])


def test_each_shape_has_mujocos_outline_and_colour(episodes, references):
    ours, theirs = episodes["nominal"], references["nominal"]
    for geom in ("floor", "drum", "crate", "arm", "egg", "ball"):
        one, other = pixels_of(ours, geom), pixels_of(theirs, geom)
        assert (one & other).sum() / (one | other).sum() > 0.9, geom
        assert np.median(abs(ours["rgb"].astype(int) - theirs["rgb"])[one & other]) < 4, geom


@pytest.mark.parametrize("name", list(CONDITIONS)[1:])
def test_a_shift_changes_the_first_picture_and_not_the_physics(episodes, name):
    shifted, nominal = episodes[name], episodes["nominal"]
    assert (abs(shifted["rgb"].astype(int) - nominal["rgb"]).max(-1) > 8).sum() > 20
    np.testing.assert_equal(shifted["next"], nominal["next"])


@pytest.mark.parametrize(
    ("name", "brightest"),
    [
        ("hue", {"arm": 2}),
        ("hue of a material", {"crate": 1}),
        ("tint of a material", {"crate": 2}),
        ("swap with a material", {"crate": 2, "egg": 0}),
    ],
)
def test_a_colour_mode_repaints_its_geoms_alone(episodes, name, brightest):
    shifted, nominal = episodes[name], episodes["nominal"]
    others = ~np.any([pixels_of(nominal, geom) for geom in brightest], 0)
    np.testing.assert_array_equal(shifted["rgb"][others], nominal["rgb"][others])
    for geom, channel in brightest.items():
        assert shifted["rgb"][pixels_of(nominal, geom)].mean(0).argmax() == channel


def both_ways(model, poses, camera, folder, **options):
    """Yields our picture and MuJoCo's, for each `qpos`."""
    references = opengl.pictures([(model, qpos, camera) for qpos in poses], 64, 64, folder)
    renderer, pytrees = mjxshift.Renderer(model, 64, 64, camera, **options), put(model)
    draw = jax.vmap(lambda qpos: renderer(pytrees.model, pytrees.data.replace(qpos=qpos)))
    pictures = jax.device_get(quick.jit(draw)(poses))._asdict()
    for row, theirs in enumerate(references):
        yield {name: part[row] for name, part in pictures.items()}, theirs


@pytest.mark.slow
def test_hoppers_tracking_camera_agrees_with_mujoco(tmp_path):
    model = resolve("Hopper-v5").task.make_model()
    poses = model.qpos0 + np.random.default_rng(0).uniform(-0.1, 0.5, (4, model.nq))
    for ours, theirs in both_ways(model, poses, "track", tmp_path):
        # The floor has a pattern finer than a pixel, which the two blur in their own ways.
        assert_agree(ours, theirs, colour_error=None)


ODDITIES = """
<mujoco>
  <asset>
    <mesh name="block" vertex="0 0 0  1 0 0  0 1 0  0 0 1  1 0 1  0 1 1  1 1 0  1 1 1"
          scale=".9 .6 .4"/>
  </asset>
  <worldbody>
    <camera name="plan" projection="orthographic" fovy="2"
            mode="targetbody" target="pane" pos="1 -3 2"/>
    <geom name="rock" type="mesh" mesh="block" euler="0 0 25" rgba="1 .2 0 1"/>
    <body name="pane" pos=".3 -.4 .4">
      <joint type="slide" axis="1 0 0"/>
      <geom type="box" size=".4 .02 .3" rgba="0 .3 1 .5"/>
    </body>
  </worldbody>
</mujoco>
"""


@pytest.mark.slow
def test_a_hull_behind_glass_through_an_aimed_orthographic_camera(tmp_path):
    model = mujoco.MjModel.from_xml_string(ODDITIES)
    with pytest.raises(mjxshift.UsageError, match=r"rock.*hulls=True"):
        mjxshift.Renderer(model)
    for ours, theirs in both_ways(model, np.array([[0.0], [0.4]]), "plan", tmp_path, hulls=True):
        assert_agree(ours, theirs, colour_error=2)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("Hopper-v5", {"channels": ["depht"]}, "depth"),
        ("Hopper-v5", {"camera": "trak"}, "track"),
        ("Hopper-v5", {"camera": {"zoom": 2}}, "distance"),
        ("Hopper-v5", {"width": 0}, "from 1 to 4096"),
        ("Hopper-v5", {"groups": [5]}, "nothing to draw"),
        ("CartPole-v1", {}, "needs a MuJoCo model"),
        ("FrozenLake-v1", {}, "hosted"),
    ],
)
def test_mistakes_are_named(task, options, message):
    with pytest.raises(mjxshift.UsageError, match=message):
        mjxshift.with_pixels(task, **options)

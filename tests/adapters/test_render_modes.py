import copy

import gymnasium
import numpy as np
import pytest

import mjxshift
from mjxshift.rendering.frames import Viewer
from tests.toys import shift

SMALL = {"width": 48, "height": 48, "backend": "jax"}
STEPS = 6


def frames_in(folder):
    import imageio_ffmpeg

    (path,) = folder.glob("*.mp4")
    return imageio_ffmpeg.count_frames_and_secs(path)[0]


@pytest.mark.filterwarnings("ignore:.*changes only pictures")
def test_a_frame_shows_the_shifted_model():
    tint = shift("appearance", "tint", geom="torso_geom", degrees=240, saturation=1)
    env = mjxshift.make_robust("Hopper-v5", [tint], render_mode="rgb_array", **SMALL)
    env.reset(seed=0)
    frame = env.render()
    assert frame.shape == (48, 48, 3) and frame.dtype == np.uint8
    red, green, blue = np.moveaxis(frame.astype(int), -1, 0)
    # Nothing in the nominal scene is as pure a blue.
    assert (blue > 3 * np.maximum(red, green) + 10).sum() > 5
    assert env.metadata["render_fps"] == 125


def test_gymnasiums_recorder_writes_every_step(tmp_path):
    pytest.importorskip("moviepy")
    env = mjxshift.make("Pendulum-v1", render_mode="rgb_array", width=48, height=48)
    with gymnasium.wrappers.RecordVideo(env, str(tmp_path / "videos")) as recorder:
        recorder.reset(seed=0)
        for _ in range(STEPS):
            recorder.step([1.0])
    assert frames_in(tmp_path / "videos") == 1 + STEPS


@pytest.fixture(scope="module")
def primitive():
    return mjxshift.make("Reacher5dProMP-v0", 0, max_episode_steps=STEPS, **SMALL)


def test_the_older_interface_shows_every_control_step_of_a_plan(primitive, monkeypatch):
    shown = []
    monkeypatch.setattr(Viewer, "render", lambda self, state: shown.append(int(state.t)))
    primitive.render(mode="human")
    primitive.reset()
    *_, truncated, info = primitive.step(primitive.action_space.sample())
    assert shown == list(range(1 + STEPS)) and truncated
    assert info["trajectory_length"] == len(info["reward_dist"]) == STEPS
    primitive.render()
    primitive.reset()
    assert len(shown) == 1 + STEPS


def test_a_video_holds_the_whole_motion_of_a_primitive(primitive, tmp_path):
    pytest.importorskip("moviepy")
    # A copy shares the compiled programs, which another `make` would build again.
    env = copy.deepcopy(primitive)
    env.reset()
    env.render(mode="rgb_array")
    env.render_mode = "rgb_array"
    with mjxshift.RecordVideo(env, str(tmp_path / "videos")) as recorder:
        recorder.reset()
        recorder.step(np.full(env.action_space.shape, 50.0))
        frames = recorder.recorded_frames
        np.testing.assert_array_equal(frames[-1], env.render())
        assert not np.array_equal(frames[0], frames[-1])
    assert frames_in(tmp_path / "videos") == 1 + STEPS


def test_a_list_mode_collects_frames_until_they_are_fetched():
    env = gymnasium.make("mjxshift/Pendulum-v1", render_mode="rgb_array_list", width=8, height=8)
    env.reset()
    env.step([0.0])
    assert np.shape(env.render()) == (2, 8, 8, 3) and env.render() == []


def test_without_a_display_a_window_is_a_warning(monkeypatch):
    monkeypatch.setattr("mjxshift.rendering.frames._has_display", lambda: False)
    with pytest.warns(UserWarning, match="no display"):
        mjxshift.make("Pendulum-v1", render_mode="human").reset()

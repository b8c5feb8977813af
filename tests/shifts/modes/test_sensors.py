"""Noise, drift and delays of a part of the observation."""

import dataclasses
import re

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict
from scipy import stats

import mjxshift
from mjxshift.envs.spec import TaskSpec
from mjxshift.evaluation.search.spaces import search_spaces
from mjxshift.grids.read import read_grid, read_templates
from shifts import Context, ShiftError, ShiftSpec, build_stack
from shifts.merging import merge_stacks
from shifts.registry import MODES
from tests import quick
from tests.quick import unoptimised  # noqa: F401
from tests.shifts.puck import KEY, SETTINGS
from tests.toys import grid_of, scale, shift

OBS = np.random.default_rng(0).normal(size=(9, 8)).astype(np.float32)
OBS[:, 0], OBS[:, 7] = -0.0, 1e-42
FLAT = Box(-9, 9, (8,))
ROBOT = Dict({"state": FLAT, "privileged_state": Box(-9, 9, (5,))})
GYRO = {"keys": "state", "slice": "3:6"}


def built(spec, space=FLAT):
    return build_stack([spec], Context(observation_space=space, action_space=FLAT, dt=0.02))


def same_bits(one, other):
    return np.ascontiguousarray(one).tobytes() == np.ascontiguousarray(other).tobytes()


def late(readings, steps):
    return readings[np.maximum(np.arange(len(readings)) - steps, 0)]


def is_normal(values):
    return stats.kstest(np.ravel(values), "norm").pvalue > 1e-3


@pytest.mark.parametrize(
    ("params", "elements"),
    [
        *(({"slice": one}, [3, 4, 5]) for one in ("3:6", [3, 6], (3, 6), ["3", 6.0], "3 : -2")),
        ({"slice": np.array([3, 6])}, [3, 4, 5]),
        ({"slice": ["3:6"]}, [3, 4, 5]),
        ({"slice": ":2"}, [0, 1]),
        ({"slice": "-2:"}, [6, 7]),
        ({"slice": [6, None]}, [6, 7]),
        ({"slice": "0:8"}, range(8)),
        ({"index": [6, 3]}, [6, 3]),
        ({"index": -1}, [7]),
    ],
)
@pytest.mark.parametrize("space", [FLAT, Dict({"only": FLAT})])
def test_each_form_chooses_its_elements(params, elements, space):
    part = built(shift("observation", "gauss", **params), space).layers[0].shift.part
    assert part.elements == tuple(elements)


@pytest.mark.parametrize(
    ("params", "space", "message"),
    [
        ({"slice": "3:9"}, FLAT, "outside the observation, which is 0:8"),
        ({"slice": "-9:"}, FLAT, "outside"),
        ({"slice": "3:6", "keys": "privileged_state"}, ROBOT, "outside 'privileged_state'"),
        *(({"slice": one}, FLAT, "is empty") for one in ("3:3", [6, 3], "8:", "-2:0")),
        ({"slice": 186}, FLAT, 'Write "3:6" in quotes'),
        ({"slice": [186]}, FLAT, 'Write "3:6" in quotes'),
        *(
            ({"slice": one}, FLAT, 'must be "start:stop"')
            for one in (3, [3, 4, 5], "0:6:2", "3-6", [0.5, 2], [], ["0:3", "3:6"], slice(3, 6))
        ),
        ({"index": 8}, FLAT, "no element number 8"),
        ({"index": []}, FLAT, "empty list"),
        ({"index": "3:6"}, FLAT, "Give a range as 'slice'"),
        ({"index": 1, "slice": "3:6"}, FLAT, "not both"),
        ({"slice": "3:6"}, ROBOT, "Name one of"),
        ({"index": 1}, Dict({"observation": FLAT, "goal": FLAT}), "Name one of"),
        ({"slice": "3:6", "keys": list(ROBOT)}, ROBOT, "Name one of"),
        ({"slice": "3:6", "keys": "stat"}, ROBOT, "Did you mean 'state'"),
        ({"slice": "0:1"}, Box(0, 1, (4, 4)), "has the shape (4, 4)"),
    ],
)
def test_a_part_that_is_not_there_is_refused(params, space, message):
    for spec in (
        shift("observation", "drift", **params),
        shift("latency", "interp", high=0.1, **params),
        shift("latency", "observation", steps=1, **params),
    ):
        with pytest.raises(ShiftError, match=re.escape(message)):
            built(spec, space)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (shift("observation", "gauss", slice="3:6", sigma=[1] * 8), "a list of 3; it has 8"),
        (shift("observation", "drift", bound=-1), "'bound' must be at least 0"),
        (shift("latency", "observation", steps=-1), "cannot be negative"),
        (shift("latency", "observation", steps=5000), "4096 control steps"),
        (shift("latency", "fixed", steps=1, keys="state"), "use latency/observation"),
        (shift("latency", "buffer", slice="3:6"), "use latency/observation"),
    ],
)
def test_other_faults_name_their_remedy(spec, message):
    with pytest.raises(ShiftError, match=message):
        built(spec)


@pytest.mark.slow_except("bias")
@pytest.mark.parametrize("mode", MODES["observation"])
def test_a_mode_treats_a_slice_as_it_would_an_observation_of_just_that(play, monkeypatch, mode):
    monkeypatch.setattr(ShiftSpec, "salt", 0)
    params, ramp = SETTINGS["observation"][mode][2], {"type": "linear", "start": 1, "end": 2}
    params = {name: value * np.array([1, 0.5, 0.2]) for name, value in params.items()}
    weights, obs = OBS[:3, 1:3], {"state": OBS, "privileged_state": OBS[:, :5]}
    alone = play(
        ShiftSpec("observation", mode, params, ramp),
        steps=8,
        obs=OBS[:, 3:6],
        actor=lambda obs: jnp.tanh(obs @ weights),
    ).obs[0]
    found = play(
        ShiftSpec("observation", mode, params | GYRO, ramp),
        steps=8,
        obs=obs,
        actor=lambda obs: jnp.tanh(obs["state"][3:6] @ weights),
    ).obs
    assert np.abs(alone - OBS[:, 3:6]).max() > 0.01
    np.testing.assert_allclose(found["state"][0, :, 3:6], alone, atol=1e-6)
    assert same_bits(np.delete(found["state"][0], [3, 4, 5], 1), np.delete(OBS, [3, 4, 5], 1))
    assert same_bits(found["privileged_state"][0], OBS[:, :5])


def test_sensors_draw_independently_however_their_slices_are_typed(play):
    def biases(*slices):
        specs = [shift("observation", "bias", sigma=1, keys="state", slice=one) for one in slices]
        specs += [shift("latency", "interp", high=0.01, keys=name) for name in ("state", "goal")]
        return play(*specs, steps=1, episodes=500, obs={"state": OBS[:2], "goal": OBS[:2]})

    both, alone = biases("0:3", "3:6"), biases([3, -2])
    assert not both.warned
    names = [f"observation/bias/state/{one}/bias" for one in ("0:3", "3:6")]
    assert same_bits(both.info[names[1]], alone.info[names[1]])
    names += [f"latency/interp/{name}/seconds" for name in ("state", "goal")]
    drawn = np.column_stack([both.info[name][:, 0] for name in names])
    np.testing.assert_allclose(np.corrcoef(drawn.T), np.eye(8), atol=0.16)


def test_a_search_passes_over_an_axis_of_places():
    grid = grid_of(late=[shift("latency", "observation", **GYRO, steps=[1, 3])])
    for param, places in (("index", [1, 4]), ("slice", ["0:3", [3, 6]])):
        for place in places:
            shifts = [shift("observation", "gauss", keys="state", **{param: place})]
            grid["grid"].append({"name": f"at {place}", "axis": param, "shifts": shifts})
    lines, _, passed_over = search_spaces(read_templates(grid, ())[1], 0)
    assert ([line.name for line in lines], passed_over) == (["late"], ["index", "slice"])


def test_whole_numbers_outside_the_part_keep_digits_that_a_float_lacks(play):
    obs, space = np.full((2, 3), [2**30 + 1, 7, 3], np.int32), Box(0, 2**31 - 1, (3,), np.int32)
    spec = shift("observation", "shift", index=[2, 1], shift=[10, 0.6])
    run = play(spec, steps=1, obs=obs, observation_space=space)
    assert run.obs[0].tolist() == [[2**30 + 1, 8, 13]] * 2


@pytest.mark.parametrize(("dt", "seconds"), [(0.02, 0.02), (None, 1)])
def test_drift_has_the_covariance_of_a_brownian_motion(play, dt, seconds):
    run = play(shift("observation", "drift", sigma=[1, 2, 3]), steps=4, episodes=3000, dt=dt)
    assert not run.obs[:, 0].any()
    walks = run.obs / [1, 2, 3] / np.sqrt(seconds)
    assert is_normal(np.diff(walks, axis=1))
    earlier = np.minimum.outer(np.arange(5), np.arange(5))
    found = np.cov(walks.transpose(2, 1, 0).reshape(15, -1))
    np.testing.assert_allclose(found, np.kron(np.eye(3), earlier), atol=0.3)


@pytest.mark.slow
def test_drift_is_clipped_at_each_step_then_scheduled_and_follows_the_period(play, hopper):
    z = np.diff(play(shift("observation", "drift", sigma=1), steps=40, dt=None).obs[0], axis=0)
    ramp, bound = {"type": "linear", "start": 1, "end": 3, "t1": 40}, np.array([0.05, 0.2, 9])
    drift = ShiftSpec("observation", "drift", {"sigma": 1, "bound": bound}, ramp)
    stretch = shift("latency", "substep", lambda_low=50, lambda_high=50)
    run = play(stretch, drift, steps=40, mj_model=hopper.mj_model, frame_skip=4)
    walk = np.zeros((41, 3))
    for t, dt in enumerate(run.dt[0]):
        walk[t + 1] = np.clip(walk[t] + np.sqrt(dt) * z[t], -bound, bound)
    assert np.ptp(run.dt) > 0.02
    np.testing.assert_allclose(run.obs[0], walk * np.linspace(1, 3, 41)[:, None], atol=1e-5)


def test_delays_of_entries_leave_the_others_on_time(play):
    obs = {"a": OBS[:, 1:3], "b": OBS[:, 3:5], "c": OBS[:, 5:7], "d": OBS}
    run = play(
        shift("latency", "observation", steps=4, keys=["c", "a"]),
        shift("latency", "interp", low=0.012, high=0.012, keys="b"),
        shift("latency", "observation", steps=0),
        steps=8,
        obs=obs,
    )
    for name in "ac":
        assert same_bits(run.obs[name][0], late(obs[name], 4))
    between = (late(obs["b"], 1) + late(obs["b"], 2)) / 2
    np.testing.assert_allclose(run.obs["b"][0], between, atol=1e-6)
    assert same_bits(run.obs["d"][0], OBS)


def readings(t, xp=np):
    return {"state": xp.sin(t + xp.arange(8.0)), "privileged_state": t + xp.arange(5.0)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Waves(mjxshift.Task):
    """Its observation is `readings`, and a step earns the action."""

    max_episode_steps: int = 6

    def constants(self):
        return {"unused": 1.0}

    def control_period(self, mj_model):
        return 0.02

    def action_space(self, mj_model):
        return Box(-99, 99, (1,))

    def reset(self, scene, key, start, physics):
        return scene

    def step(self, scene, action, physics):
        return scene, mjxshift.Outcome(action[0])

    def observe(self, scene):
        return readings(scene.t, jnp)


class HostedWaves(gymnasium.Env):
    observation_space = Dict({name: Box(-99, 99, one.shape, float) for name, one in ROBOT.items()})
    action_space, dt = Box(-99, 99, (1,)), 0.02

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return readings(0), {}

    def step(self, action):
        self.t += 1
        return readings(self.t), float(action[0]), False, self.t == 6, {}


def native_episode(task, shifts, actions, severity=None, **kwargs):
    env = mjxshift.load(task, shifts, **kwargs)

    def episode(severity):
        def step(state, action):
            return env.step(state, action), state.obs

        return jax.lax.scan(step, env.reset(KEY, None, env.shifts.at_severity(severity)), actions)

    return jax.device_get(quick.jit(episode)(severity)[1])


def hosted_episode(env, shifts, actions):
    env = TaskSpec.read(env, shifts=shifts).hosted()
    seen = [env.reset(seed=0)[0], *(env.step(action)[0] for action in actions[:-1])]
    return jax.tree.map(lambda *steps: np.array(steps), *seen)


def sensor_faults(period, **keys):
    return [
        shift("observation", "shift", index=[7, 0], shift=[1, 2], **keys),
        shift("latency", "observation", slice="1:3", steps=2, **keys),
        shift("latency", "interp", slice=[3, 4], low=1.25 * period, high=1.25 * period, **keys),
        shift("observation", "drift", slice="4:6", sigma=[1, 2], **keys),
    ]


def check_faults(seen, true, period):
    """Returns the drift's steps over their deviation."""
    np.testing.assert_allclose(seen[:, [7, 0]], true[:, [7, 0]] + [1, 2], atol=1e-5)
    np.testing.assert_allclose(seen[:, 1:3], late(true[:, 1:3], 2), atol=1e-6)
    times = np.arange(len(true))
    np.testing.assert_allclose(seen[:, 3], np.interp(times - 1.25, times, true[:, 3]), atol=1e-5)
    assert same_bits(np.delete(seen, np.r_[:6, 7], 1), np.delete(true, np.r_[:6, 7], 1))
    z = np.diff(seen[:, 4:6] - true[:, 4:6], axis=0) / [1, 2] / np.sqrt(period)
    assert is_normal(z) and z.std() == pytest.approx(1, abs=0.25)
    return z


def test_a_dict_task_shows_the_same_faults_native_and_hosted():
    actions, shifts, draws = np.zeros((60, 1), np.float32), sensor_faults(0.02, keys="state"), []
    for episode, task in ((native_episode, Waves), (hosted_episode, HostedWaves())):
        seen, true = episode(task, shifts, actions), episode(task, [], actions)
        assert same_bits(seen["privileged_state"], true["privileged_state"])
        draws.append(check_faults(seen["state"], true["state"], 0.02))
    np.testing.assert_allclose(*draws, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("pace", [1, 0.25])
def test_hopper_shows_the_same_faults_native_and_hosted_at_any_timestep(pace):
    actions, period = np.random.default_rng(0).uniform(-1, 1, (60, 3)), 0.008 * pace
    timed, draws = [scale("timestep", pace)], []
    for episode in (
        lambda shifts: native_episode("Hopper-v5", shifts, actions, engine="mujoco"),
        lambda shifts: hosted_episode(gymnasium.make("Hopper-v5"), shifts, actions),
    ):
        draws.append(check_faults(episode(timed + sensor_faults(period)), episode(timed), period))
    np.testing.assert_allclose(*draws, atol=1e-3)


@pytest.mark.slow
def test_a_severity_scales_the_noise_and_delays_wholly_or_not_at_all():
    shifts, actions = sensor_faults(0.02, keys="state"), np.zeros((8, 1))
    none, whole, some = (
        native_episode(Waves, shifts, actions, severity)["state"] for severity in (0.0, 1.0, 0.4)
    )
    noisy = [0, 4, 5, 7]
    np.testing.assert_allclose(some[:, noisy], (0.6 * none + 0.4 * whole)[:, noisy], atol=1e-6)
    for delayed in (np.s_[:, 1:3], np.s_[:, 3]):
        assert any(same_bits(some[delayed], end[delayed]) for end in (none, whole))
    assert same_bits(some[:, 6], none[:, 6])


def read_gyro(obs):
    return obs["state"][3:4]


SWEEPS = grid_of(
    offset=[shift("observation", "shift", keys="state", slice=[3, 6], shift={"values": [1, 2]})],
    where=[shift("observation", "shift", keys="state", slice={"values": ["0:3", [3, 4]]}, shift=5)],
    late=[shift("latency", "observation", **GYRO, steps=[1, 3])],
    elsewhere=[shift("latency", "observation", keys="state", index=[2, 4], steps=1)],
)


def test_conditions_on_different_parts_share_one_stack():
    context = mjxshift.load(Waves).task_info.context()
    stacks = {one.name: build_stack(one.shifts, context) for one in read_grid(SWEEPS).conditions}
    (merged,) = merge_stacks(stacks, lambda layer: layer.shift.switchable)
    assert (len(stacks), len(merged.layers)) == (8, 5)


@pytest.mark.slow
@pytest.mark.parametrize("task", [Waves, HostedWaves()], ids=["native", "hosted"])
def test_a_grid_sweeps_amounts_and_tries_listed_slices(task):
    result = mjxshift.evaluate(task, read_gyro, SWEEPS, episodes=2)
    gyro = np.sin(np.arange(6) + 3)
    seen = [gyro, gyro + 1, gyro + 2, gyro, gyro + 5, late(gyro, 1), late(gyro, 3), gyro]
    found = [result[one.name].returns.mean() for one in read_grid(SWEEPS).conditions]
    np.testing.assert_allclose(found, np.sum(seen, 1), atol=1e-4)


@pytest.mark.slow
def test_a_search_varies_the_amount_and_keeps_the_slice():
    amount = {"range": [0, -2], "steps": 2}
    grid = grid_of(gyro=[shift("observation", "shift", keys="state", slice=[3, 6], shift=amount)])
    threshold = np.sin(np.arange(6) + 3).sum() - 6 * 0.7
    found = mjxshift.search(Waves, read_gyro, grid, episodes=2, threshold=threshold)
    assert found.breaking_points["gyro"].severity == pytest.approx(-0.7, abs=0.01)


def test_a_file_may_leave_the_quotes_out_unless_it_is_yaml_1_1(tmp_path):
    text, path = "- {target: observation, mode: gauss, params: {%s}}", tmp_path / "shifts.yaml"
    path.write_text(text % "keys: state, slice: 3:6")
    assert mjxshift.load(Waves, path).shifts.layers[0].shift.part.elements == (3, 4, 5)
    path.write_text("%YAML 1.1\n---\n" + text % "keys: state, slice: 3:6")
    with pytest.raises(ShiftError, match="in quotes"):
        mjxshift.load(Waves, path)

"""ObjectNav, against a plain search over poses that asks C MuJoCo what can be seen."""

import collections
import copy

import jax
import mujoco
import numpy as np
import pytest

import mjxshift
from mjxshift.policies.bundled import bundled_policies
from mjxshift.tasks.objectnav.task import ACTIONS, OBJECT_TYPES, ObjectNav
from tests import quick
from tests.toys import grid_of, shift

AHEAD, LEFT, RIGHT, DOWN, UP, END = range(6)
EPISODES, EXPERT = 200, -1


@pytest.fixture(scope="module")
def play():
    """Runs a script of 64 actions in each episode, with the expert's in place of `EXPERT`."""
    env = mjxshift.load("ObjectNav-v0", max_episode_steps=64, width=1, height=1)

    def episode(key, script):
        def step(state, given):
            advice, known = env.task.query_expert(env.scene(state))
            action = jax.numpy.where(given == EXPERT, advice, given)
            after, data = env.step(state, action), env.scene(state).data
            seen = {"action": action, "known": known, "pose": state.episode.memory.pose}
            seen |= {"head": (data.mocap_pos, data.mocap_quat), "reward": after.reward}
            seen |= {"done": after.done, "worked": after.info["last_action_success"]}
            return after.replace(obs=None), seen | env.metrics(after)

        state = env.reset(key).replace(obs=None)
        facts = {"goal": state.episode.memory.goal, **state.episode.model}
        return facts, jax.lax.scan(step, state, script)[1]

    run, keys = quick.jit(jax.vmap(episode)), jax.random.split(jax.random.key(0), EPISODES)
    return lambda script: jax.device_get(run(keys, np.resize(script, (EPISODES, 64))))


class Oracle:
    """The rules as the manual states them, for one scene."""

    nominal = ObjectNav().make_model()

    def __init__(self, facts, row):
        self.model = model = copy.copy(self.nominal)
        for name in ("geom_pos", "geom_size"):
            setattr(model, name, facts[name][row])
        self.target = model.geom(f"object_{OBJECT_TYPES[facts['goal'][row]]}").id
        self.solids = model.geom("floor").id
        # Objects count as the boxes around them.
        model.geom_size[: self.solids] = facts["geom_aabb"][row][: self.solids, 3:]
        model.geom_type[: self.solids] = mujoco.mjtGeom.mjGEOM_BOX
        self.data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, self.data)

    def is_visible(self, pose):
        tilt, heading = np.radians(30 * (pose[0] - 1)), np.radians(90 * pose[1])
        eye = np.array([(pose[2] + 0.5) / 4, (pose[3] + 0.5) / 4, 1.1])
        way = self.model.geom_pos[self.target] - eye
        if np.hypot(*way[:2]) > 1.25:
            return False
        gaze = np.array([np.cos(heading), np.sin(heading), -np.tan(tilt)]) * np.cos(tilt)
        left = np.array([-np.sin(heading), np.cos(heading), 0])
        if max(abs(way @ left), abs(way @ np.cross(gaze, left))) >= way @ gaze:
            return False
        box, model = mujoco.mjtGeom.mjGEOM_BOX, self.model
        return not any(
            0
            <= mujoco.mju_rayGeom(pos, np.eye(3).ravel(), model.geom_size[geom], eye, way, box)
            < 1
            for geom, pos in enumerate(model.geom_pos[: self.solids])
            if geom != self.target
        )

    def after(self, pose, action):
        """Returns None for an action that fails."""
        tilt, heading, x, y = pose
        if action != AHEAD:
            tilt += (action == DOWN) - (action == UP)
            heading = (heading + (action == LEFT) - (action == RIGHT)) % 4
            return (tilt, heading, x, y) if 0 <= tilt < 4 else None
        x, y = x + (1, 0, -1, 0)[heading], y + (0, 1, 0, -1)[heading]
        gaps = abs(self.model.geom_pos[:, :2] - (np.array([x, y]) + 0.5) / 4)
        blocked = (gaps < self.model.geom_size[:, :2] + 0.15).all(1)[: self.solids].any()
        return None if blocked else (tilt, heading, x, y)

    def fewest(self, start, counted):
        """The fewest actions among `counted` on any way to a pose that sees the goal."""
        queue, seen = collections.deque([(start, 0)]), set()
        while queue:
            pose, cost = queue.popleft()
            if pose is None or pose in seen:
                continue
            if self.is_visible(pose):
                return cost
            seen.add(pose)
            for action in range(END):
                add = queue.append if action in counted else queue.appendleft
                add((self.after(pose, action), cost + (action in counted)))


def test_the_expert_always_succeeds_in_the_fewest_actions(play):
    facts, steps = play([EXPERT])
    rows, last = np.arange(EPISODES), steps["done"].argmax(1)
    assert steps["known"].all() and steps["success"][rows, last].all()
    assert len(np.unique(facts["geom_pos"], axis=0)) == EPISODES and len(set(facts["goal"])) == 6
    for row in range(12):
        oracle, start = Oracle(facts, row), tuple(steps["pose"][row, 0].tolist())
        assert steps["ep_length"][row, last[row]] == oracle.fewest(start, range(END)) + 1


def test_steps_and_rewards_follow_the_rules(play):
    script = np.random.default_rng(0).choice(
        [AHEAD, LEFT, RIGHT, DOWN, UP, END, EXPERT],
        (EPISODES, 64),
        p=[0.2, *[0.05] * 4, 0.02, 0.58],
    )
    facts, steps = play(script)
    rewards = set()
    for row in range(30):
        oracle, start = Oracle(facts, row), tuple(steps["pose"][row, 0].tolist())
        pose, moves, last = start, 0, steps["done"][row].argmax()
        for t, action in enumerate(steps["action"][row, : last + 1].tolist()):
            assert tuple(steps["pose"][row, t]) == pose
            worked = oracle.is_visible(pose) if action == END else bool(oracle.after(pose, action))
            reward = -0.01 - 0.03 * (not worked) + (action == END) * (1 if worked else -1)
            assert (steps["worked"][row, t], steps["reward"][row, t]) == (
                worked,
                pytest.approx(reward),
            )
            assert steps["done"][row, t] == (action == END or t == 63)
            if worked and action != END:
                pose, moves = oracle.after(pose, action), moves + (action == AHEAD)
            rewards.add(round(reward, 2))
        success = worked and action == END
        spl = oracle.fewest(start, [AHEAD]) / moves if success else 0
        assert steps["success"][row, last] == success
        assert steps["spl"][row, last] == pytest.approx(spl)
    assert rewards == {-0.01, -0.04, 0.99, -1.04}


def test_the_eye_looks_where_the_pose_says(play):
    _, steps = play([DOWN, LEFT, AHEAD, DOWN, LEFT, UP, UP, UP, LEFT, DOWN] + [AHEAD] * 54)
    model = Oracle.nominal
    data = mujoco.MjData(model)
    for t in range(12):
        data.mocap_pos, data.mocap_quat = (part[0, t] for part in steps["head"])
        mujoco.mj_forward(model, data)
        tilt, heading, x, y = steps["pose"][0, t]
        tilt, heading = np.radians([30 * (tilt - 1), 90 * heading])
        gaze = np.array([np.cos(heading), np.sin(heading), -np.tan(tilt)]) * np.cos(tilt)
        np.testing.assert_allclose(-data.cam("eye").xmat[2::3], gaze, atol=1e-6)
        np.testing.assert_allclose(data.cam("eye").xpos, [(x + 0.5) / 4, (y + 0.5) / 4, 1.1])


@pytest.mark.slow
def test_the_bundled_policy_finds_objects_in_unseen_scenes_by_their_colour():
    assert bundled_policies("ObjectNav-v0")["default"].stat().st_size < 1.5e6
    starts = {"scene": range(1_000_000, 1_000_008), "goal": OBJECT_TYPES}
    grid = grid_of(hue=[shift("appearance", "hue", geom_prefix="object", degrees=120)])
    result = mjxshift.evaluate(mjxshift.TaskSampler("ObjectNav-v0", starts), grid=grid)
    nominal = result["nominal"]
    assert len(nominal.successes) == 48 and nominal.successes.mean() > 0.8
    assert 0.3 < nominal.columns["metric/spl"].mean() < nominal.successes.mean()
    assert result["hue"].successes.mean() < 0.4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"object_types": ["Bal"]}, "Ball"),
        ({"scenes": (5, 5)}, "first < stop"),
        ({"visibility_distance": 0.1}, "0.75 or more"),
        ({"starts": {"goal": ["Sofa"]}}, "object type"),
        ({"starts": {"goal": [6]}}, "below 6"),
        ({"starts": {"scene": [0.5]}}, "whole number"),
        ({"starts": {"pose": [[1, 0, 3]]}}, "four whole numbers"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(mjxshift.UsageError, match=message):
        mjxshift.TaskSampler("ObjectNav-v0", **arguments)


def test_the_actions_have_their_names():
    assert ACTIONS == ("MoveAhead", "RotateLeft", "RotateRight", "LookDown", "LookUp", "End")

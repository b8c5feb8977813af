"""The ids of the DeepMind Control tasks, as `dmc:domain-task` and `dm_control/domain-task-v0`."""

from typing import Any

from mjxshift.tasks.registry import Entry

_HERE = "mjxshift.tasks.dmc"

# For each domain and task, the class in the domain's module and its arguments.
_NATIVE: dict[str, dict[str, tuple[str, dict[str, Any]]]] = {
    "acrobot": {"swingup": ("Acrobot", {}), "swingup_sparse": ("Acrobot", {"sparse": True})},
    "ball_in_cup": {"catch": ("BallInCup", {})},
    "cartpole": {
        "balance": ("Cartpole", {}),
        "balance_sparse": ("Cartpole", {"sparse": True}),
        "swingup": ("Cartpole", {"swing_up": True}),
        "swingup_sparse": ("Cartpole", {"swing_up": True, "sparse": True}),
        "two_poles": ("Cartpole", {"swing_up": True, "num_poles": 2}),
        "three_poles": ("Cartpole", {"swing_up": True, "num_poles": 3}),
    },
    "cheetah": {"run": ("Cheetah", {})},
    "dog": {
        "stand": ("Dog", {}),
        "walk": ("Dog", {"move_speed": 1}),
        "trot": ("Dog", {"move_speed": 3}),
        "run": ("Dog", {"move_speed": 9}),
        "fetch": ("Fetch", {}),
    },
    "finger": {
        "spin": ("Spin", {}),
        "turn_easy": ("Turn", {}),
        "turn_hard": ("Turn", {"target_radius": 0.03}),
    },
    "fish": {"upright": ("Upright", {}), "swim": ("Swim", {})},
    "hopper": {"stand": ("Hopper", {}), "hop": ("Hopper", {"hopping": True})},
    "humanoid": {
        "stand": ("Humanoid", {}),
        "walk": ("Humanoid", {"move_speed": 1}),
        "run": ("Humanoid", {"move_speed": 10}),
        "run_pure_state": ("Humanoid", {"move_speed": 10, "pure_state": True}),
    },
    "humanoid_CMU": {
        "stand": ("HumanoidCMU", {}),
        "walk": ("HumanoidCMU", {"move_speed": 1}),
        "run": ("HumanoidCMU", {"move_speed": 10}),
    },
    "lqr": {"lqr_2_1": ("Lqr", {}), "lqr_6_2": ("Lqr", {"n_bodies": 6, "n_actuators": 2})},
    "manipulator": {
        "bring_ball": ("Bring", {}),
        "bring_peg": ("Bring", {"use_peg": True}),
        "insert_ball": ("Bring", {"insert": True}),
        "insert_peg": ("Bring", {"use_peg": True, "insert": True}),
    },
    "pendulum": {"swingup": ("Pendulum", {})},
    "point_mass": {"easy": ("PointMass", {}), "hard": ("HardPointMass", {})},
    "quadruped": {
        "walk": ("Move", {}),
        "run": ("Move", {"desired_speed": 5}),
        "escape": ("Escape", {}),
        "fetch": ("Fetch", {}),
    },
    "reacher": {"easy": ("Reacher", {}), "hard": ("Reacher", {"target_size": 0.015})},
    "stacker": {"stack_2": ("Stack", {}), "stack_4": ("Stack", {"n_boxes": 4})},
    "swimmer": {"swimmer6": ("Swimmer", {}), "swimmer15": ("Swimmer", {"n_links": 15})},
    "walker": {
        "stand": ("Walker", {}),
        "walk": ("Walker", {"move_speed": 1}),
        "run": ("Walker", {"move_speed": 8}),
    },
}

_SEEN_OR_MEASURED = """reach_site reach_duplo lift_brick lift_large_box place_brick place_cradle
    stack_2_bricks stack_2_bricks_moveable_base stack_3_bricks stack_2_of_3_bricks_random_order
    reassemble_3_bricks_fixed_order reassemble_5_bricks_random_order""".split()  # noqa: SIM905

_MANIPULATION = [
    "stack_3_bricks_random_order_features",
    *(f"{task}_{senses}" for senses in ("features", "vision") for task in _SEEN_OR_MEASURED),
]


def _spellings(
    domain: str, task: str, factory: str, kwargs: dict[str, Any], hosted: bool
) -> dict[str, Entry]:
    """The newer spelling observes a dict, as it does in Fancy Gym."""
    newer = task if domain == "manipulation" else f"{domain}-{task}"
    anchors = None if domain in ("lqr", "manipulation") else (0.0, 1000.0)
    as_dict = kwargs | {"flat_observation": False}
    return {
        f"dmc:{domain}-{task}": Entry(factory, kwargs, hosted, "dmc", anchors),
        f"dm_control/{newer}-v0": Entry(factory, as_dict, hosted, "dmc", anchors, alias=True),
    }


TASKS: dict[str, Entry] = {}
for _domain, _tasks in _NATIVE.items():
    _module = f"{_HERE}.{_domain.removesuffix('_CMU')}"
    for _task, (_name, _kwargs) in _tasks.items():
        TASKS |= _spellings(_domain, _task, f"{_module}:{_name}", _kwargs, False)
for _task in _MANIPULATION:
    _kwargs = {
        "name": f"manipulation-{_task}",
        "max_episode_steps": 250,
        "flat_observation": "_vision" not in _task,
    }
    TASKS |= _spellings("manipulation", _task, f"{_HERE}.hosted:make_hosted", _kwargs, True)

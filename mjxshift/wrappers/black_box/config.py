"""Five dictionaries configure a black box, and each is merged from layers.

They are `black_box_kwargs`, `traj_gen_kwargs`, `phase_kwargs`, `basis_kwargs` and
`controller_kwargs`. Fancy Gym's longer names `trajectory_generator_kwargs`,
`phase_generator_kwargs` and `basis_generator_kwargs` work too. Pass them one by one, or together as
`mp_config_override`.

The layers are the defaults of the primitive's type, then the task's, then the registration's, and
last the caller's. A later layer overrides an earlier one key by key, with these exceptions:

- A dictionary that holds a `…_type` key replaces the whole dictionary under it.
- `"inherit_defaults": False` drops the type's defaults.
- A value of None means that the key is not given.
- A layer that sets `replan_every` or `replanning_schedule` replaces both in the layers under it.

By default every type has the `motor` controller with the gains 1 and 0.1, and 5 basis functions.
The other defaults are these:

| Type | Phase | Basis |
|---|---|---|
| ProMP | `linear`, tau equal to the duration | `zero_rbf`, with 1 zero function at the start |
| DMP | `exp`, tau equal to the duration, alpha_phase 3 | `rbf` |
| ProDMP | `exp`, tau 1.5 s, alpha_phase 3 | `prodmp`, with alpha 10 |
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

from mjxshift.errors import UsageError, located, unknown_name
from shifts.arguments import read_arguments

Config = dict[str, dict[str, Any]]

SECTIONS = (
    "black_box_kwargs",
    "traj_gen_kwargs",
    "controller_kwargs",
    "phase_kwargs",
    "basis_kwargs",
)
# Fancy Gym's registered ids spell three of them in full.
SPELLINGS = {section: section for section in SECTIONS} | {
    "trajectory_generator_kwargs": "traj_gen_kwargs",
    "phase_generator_kwargs": "phase_kwargs",
    "basis_generator_kwargs": "basis_kwargs",
}

# Two ways to say one thing, so either replaces both in the layers under it.
_SCHEDULES = ("replan_every", "replanning_schedule")

_MOTOR = {"controller_type": "motor", "p_gains": 1.0, "d_gains": 0.1}
TYPE_DEFAULTS: dict[str, Config] = {
    "ProMP": {
        "traj_gen_kwargs": {"trajectory_generator_type": "promp"},
        "controller_kwargs": _MOTOR,
        "phase_kwargs": {"phase_generator_type": "linear"},
        "basis_kwargs": {
            "basis_generator_type": "zero_rbf",
            "num_basis": 5,
            "num_basis_zero_start": 1,
        },
    },
    "DMP": {
        "traj_gen_kwargs": {"trajectory_generator_type": "dmp"},
        "controller_kwargs": _MOTOR,
        "phase_kwargs": {"phase_generator_type": "exp"},
        "basis_kwargs": {"basis_generator_type": "rbf", "num_basis": 5},
    },
    "ProDMP": {
        "traj_gen_kwargs": {"trajectory_generator_type": "prodmp"},
        "controller_kwargs": _MOTOR,
        "phase_kwargs": {"phase_generator_type": "exp", "tau": 1.5},
        "basis_kwargs": {"basis_generator_type": "prodmp", "num_basis": 5, "alpha": 10},
    },
}


def read_mp_type(name: Any) -> str:
    for mp_type in TYPE_DEFAULTS:
        if str(name).lower() == mp_type.lower():
            return mp_type
    raise UsageError(unknown_name("primitive type", name, TYPE_DEFAULTS))


def take_layers(kwargs: dict[str, Any]) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    """Removes `mp_config_override` and the five dictionaries from `kwargs`, and returns them."""
    override = kwargs.pop("mp_config_override", None)
    sections = {name: kwargs.pop(name) for name in SPELLINGS if name in kwargs}
    given = {name: values for name, values in sections.items() if values is not None}
    return {} if override is None else override, given


def config_for(
    mp_config: Mapping[str, Any], mp_type: str | None, *layers: Mapping[str, Any]
) -> Config:
    """Lays an interface's `mp_config`, and then `layers`, over the defaults of a type.

    Without `mp_type`, the type is the generator's that `layers` name, or else ProMP.
    """
    if mp_type is None:
        mp_type = _merged("ProMP", *layers)["traj_gen_kwargs"].get("trajectory_generator_type")
    mp_type = read_mp_type(mp_type or "ProMP")
    own = {read_mp_type(key): v for key, v in mp_config.items() if key != "inherit_defaults"}
    inherit = {"inherit_defaults": mp_config.get("inherit_defaults", True)}
    return _merged(mp_type, inherit, own.get(mp_type, {}), *layers)


def _merged(mp_type: str, *layers: Mapping[str, Any]) -> Config:
    """As in Fancy Gym, a dictionary with a `..._type` key replaces the one under it."""
    inherit, sections = True, []
    for layer in layers:
        if not isinstance(layer, Mapping):
            raise UsageError(f"A primitive's configuration is a dictionary, not {layer!r}.")
        inherit = layer.get("inherit_defaults", inherit)
        sections += [item for item in layer.items() if item[0] != "inherit_defaults"]
    defaults = TYPE_DEFAULTS[mp_type] if inherit else {}
    config = {section: dict(defaults.get(section, {})) for section in SECTIONS}
    for name, values in sections:
        if name == "wrappers":
            if values:
                raise UsageError("A configuration's 'wrappers' must be empty. Use make_bb's.")
            continue
        if name not in SPELLINGS:
            known = [*SPELLINGS, "inherit_defaults"]
            raise UsageError(unknown_name("configuration key", name, known))
        if not isinstance(values, Mapping):
            raise UsageError(f"{name} must be a dictionary, not {values!r}.")
        replaces = any(str(key).endswith("_type") for key in values)
        under = {} if replaces else config[SPELLINGS[name]]
        if any(values.get(key) is not None for key in _SCHEDULES):
            under = {key: value for key, value in under.items() if key not in _SCHEDULES}
        config[SPELLINGS[name]] = {**under, **values}
    return {
        section: {key: value for key, value in values.items() if value is not None}
        for section, values in config.items()
    }


@dataclasses.dataclass(frozen=True)
class BlackBoxOptions:
    """The keys of `black_box_kwargs` say how plans are run and scored.

    Attributes:
        duration: The seconds in a plan. By default a plan lasts as long as the task's episode.
        verbose: How much `info` holds, from 0 to 2. The default is 1.
        reward_aggregation: How the rewards of a plan's steps become one. It is `sum` (the default),
            `mean`, `min`, `max`, `last`, or a function of the rewards of the steps that ran. The
            names, and NumPy's and JAX's functions of those names, compile best. Any other NumPy
            function is called on the host once for each plan, and any other JAX function is
            compiled for each possible length.
        learn_sub_trajectories: If true, the first parameter is tau, and each plan lasts that long.
            It cannot be combined with replanning or with `condition_on_desired`.
        replanning_schedule: A function `f(pos, vel, obs, action, t)` that ends the plan when it
            returns true. On a native task it is traced, so use `&` and `jax.numpy` in it.
        replan_every: Ends the plan whenever the episode's step number is a multiple of this.
        max_planning_times: The most plans in an episode; the last of them runs on to the end. By
            default there is no limit.
        condition_on_desired: If true, a new plan starts from the last row that ran, and not from
            the measured state.
        measure: With `state`, the default, the controller and the start of each plan use the true
            positions and velocities. With `observation` they use those in the shifted observation.
        finite_horizon: If true, the time limit counts as part of the task, so the last step is
            `terminated` and never `truncated`. Gymnasium's `check_env` needs this, and so does a
            learner that adds a value estimate after a truncation. By default the flags are those
            of the last control step, as in Fancy Gym.
    """

    duration: float | None = None
    verbose: int = 1
    reward_aggregation: Any = "sum"
    learn_sub_trajectories: bool = False
    replanning_schedule: Callable[..., Any] | None = None
    replan_every: int | None = None
    max_planning_times: int | None = None
    condition_on_desired: bool = False
    measure: Literal["state", "observation"] = "state"
    finite_horizon: bool = False

    def __post_init__(self) -> None:
        for name in ("replan_every", "max_planning_times"):
            value = getattr(self, name)
            if value is not None and not 1 <= value < 2**31:
                raise UsageError(f"black_box_kwargs[{name!r}] must be 1 or more, not {value}.")
        schedule = self.replanning_schedule
        if schedule is not None and not callable(schedule):
            raise UsageError(
                f"replanning_schedule must be a function of (pos, vel, obs, action, t), not "
                f"{schedule!r}. To replan every n steps, set replan_every to n."
            )
        if schedule is not None and self.replan_every is not None:
            raise UsageError("Set either replanning_schedule or replan_every, not both.")
        if self.learn_sub_trajectories and (self.replans or self.condition_on_desired):
            raise UsageError(
                "A sub-trajectory runs to its end and starts from the measured state, so "
                "learn_sub_trajectories cannot be combined with replanning or with "
                "condition_on_desired. Choose one."
            )

    @property
    def replans(self) -> bool:
        return self.replanning_schedule is not None or self.replan_every is not None

    def is_due(self, pos: Any, vel: Any, obs: Any, action: Any, t: Any) -> Any:
        """Whether the schedule asks for a new plan after the episode's step `t`."""
        if self.replanning_schedule is not None:
            return self.replanning_schedule(pos, vel, obs, action, t)
        return self.replan_every is not None and t % self.replan_every == 0

    @property
    def contextual(self) -> bool:
        """Whether the policy sees the context alone, not the whole observation and the time."""
        return not (self.replans or self.learn_sub_trajectories)


def read_black_box_options(given: Mapping[str, Any]) -> BlackBoxOptions:
    given = dict(given)
    if given.get("max_planning_times") == math.inf:
        del given["max_planning_times"]
    with located("black_box_kwargs"):
        arguments = read_arguments(BlackBoxOptions, given, "key")
    return BlackBoxOptions(**arguments)

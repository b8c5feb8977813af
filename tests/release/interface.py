"""The public interface as data: names, members, arguments, task ids and flags."""

import dis
import inspect
import pkgutil
import types
import typing

import typer

import mjxshift
import primitives
import shifts
from mjxshift.cli import application
from mjxshift.tasks.registry import entries

# What the manual or a saved Gymnasium spec names by its path.
PATHS = """
    mjxshift.adapters:get_adapter
    mjxshift.adapters.making:make_vec
    mjxshift.adapters.registration:create
    mjxshift.hosted.resets:FirstSeed
    mjxshift.hosted.resets:ResampleAttributes
    mjxshift.hosted.shifted:HostedShifts
    mjxshift.physics.fused.codegen.cpu:CpuKernel
    mjxshift.physics.fused.codegen.tracer:Graph
    mjxshift.physics.fused.codegen.tracer:select
    mjxshift.physics.fused.codegen.tracer:sqrt
    mjxshift.tasks.workarounds:repair_metaworld
    mjxshift.tasks.workarounds:repair_robotics
    mjxshift:dmc.manipulation.reach_site.MPWrapper
    mjxshift:dmc.suite.ball_in_cup.MPWrapper
    mjxshift:dmc.suite.cartpole.MPWrapper
    mjxshift:dmc.suite.cartpole.ThreePolesMPWrapper
    mjxshift:dmc.suite.cartpole.TwoPolesMPWrapper
    mjxshift:dmc.suite.reacher.MPWrapper
    shifts.draws:fold_in
    shifts.draws:integer
    shifts.draws:normal
    shifts.draws:nth_key
    shifts.draws:uniform
    shifts.reference:page
""".split()  # noqa: SIM905

# These return a class that is not exported, but whose members users reach.
RETURNING = ["compare", "get_adapter", "import_sb3", "rollout", "search", "with_pixels"]


def public_interface():
    """Maps each name to its arguments, or to None if it cannot be called."""
    objects = {path: pkgutil.resolve_name(path) for path in PATHS}
    for package in (mjxshift, shifts, primitives):
        objects |= {f"{package.__name__}.{n}": getattr(package, n) for n in package.__all__}
    for name in RETURNING:
        objects[f"mjxshift.{name}()"] = _returned(getattr(mjxshift, name))
    objects["mjxshift.Result[]"] = _returned(mjxshift.Result.__getitem__)
    objects["mjxshift.Result.run"] = typing.get_type_hints(mjxshift.Result.__init__)["run"]
    objects["mjxshift.TaskSampler.next_task()"] = _returned(mjxshift.TaskSampler.next_task)

    found = {}
    for name, value in objects.items():
        found[name] = None if name.endswith((")", "]")) else _arguments(value)
        if inspect.isclass(value):
            found |= {f"{name}.{m}": _arguments(getattr(value, m, None)) for m in _members(value)}
    found |= {f"task {task_id}": None for task_id in entries()}
    for target, modes in pkgutil.resolve_name("shifts.registry:MODES").items():
        found |= {f"mode {target}/{mode}": _arguments(builder) for mode, builder in modes.items()}
    found |= {f"parameter {name}": None for name in shifts.Context().parameters}
    for name, command in typer.main.get_command(application()).commands.items():
        flags = [flag for parameter in command.params for flag in parameter.opts]
        found |= {f"command {name} {flag}": None for flag in flags}
    return found


def _returned(function):
    annotation = typing.get_type_hints(function)["return"]
    return next(iter(typing.get_args(annotation)), annotation)


def _members(kind):
    """Those that the project defines, and not a library's base class."""
    names = set()
    for base in kind.__mro__:
        if base.__module__.partition(".")[0] in ("mjxshift", "shifts", "primitives"):
            names |= {*vars(base), *inspect.get_annotations(base), *_set_by_init(base)}
    return sorted(name for name in names if not name.startswith("_"))


def _set_by_init(kind):
    code = getattr(vars(kind).get("__init__"), "__code__", None)
    instructions = dis.get_instructions(code) if code else ()
    return [step.argval for step in instructions if step.opname == "STORE_ATTR"]


def _arguments(value):
    """Each as `name`, `name=default`, `*args` or `**kwargs`; a lone `*` ends the positional."""
    if not callable(value) or isinstance(value, types.ModuleType):
        return None
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:
        return None
    listed = []
    for parameter in parameters:
        if parameter.kind is parameter.KEYWORD_ONLY and not any(n[0] == "*" for n in listed):
            listed.append("*")
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        listed.append(stars + parameter.name + _default(parameter))
    return listed


def _default(parameter):
    if parameter.default is parameter.empty:
        return ""
    is_literal = isinstance(parameter.default, str | int | float | tuple | None)
    return f"={parameter.default!r}" if is_literal else "=..."

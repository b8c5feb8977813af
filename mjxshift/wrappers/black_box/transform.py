"""The transform that makes a movement-primitive task of a step-based one."""

from collections.abc import Mapping
from typing import Any

import gymnasium

from mjxshift.core.env import Env
from mjxshift.errors import UsageError
from mjxshift.references import import_reference
from mjxshift.tasks.primitive_variants.interface import RawInterface, RawInterfaceWrapper
from mjxshift.wrappers.black_box.config import config_for
from mjxshift.wrappers.black_box.hosted import HostedBlackBox
from mjxshift.wrappers.black_box.native import BlackBoxEnv


class BlackBox:
    """A transform for `load` or `make` that turns a step-based task into a black box.

    The action becomes a primitive's parameter vector, and a step runs the plan that it gives.

    Args:
        mp_wrapper: The task's interface. It is a `RawInterface` class for a native task, a
            `RawInterfaceWrapper` class for a Gymnasium environment, or the `module:name` of either.
        mp_type: `ProMP`, `DMP` or `ProDMP`, whose defaults `mp_wrapper.mp_config` overrides. By
            default it is the type of the generator that the overrides name, or else `ProMP`.
        *layers: Further overrides, each in the form of `mp_config_override`. The last wins.
        **sections: Overrides by name, such as `basis_kwargs={"num_basis": 8}`, which win over all.
    """

    def __init__(
        self,
        mp_wrapper: Any = RawInterface,
        mp_type: str | None = None,
        *layers: Mapping[str, Any],
        **sections: Any,
    ) -> None:
        self.mp_wrapper = read_mp_wrapper(mp_wrapper)
        self.config = config_for(self.mp_wrapper.mp_config, mp_type, *layers, sections)

    def wrap(self, env: Env) -> Env:
        if not issubclass(self.mp_wrapper, RawInterface):
            raise UsageError(
                f"{self.mp_wrapper.__name__} wraps a Gymnasium environment, but this one is pure. "
                "Derive it from mjxshift.RawInterface, or use mjxshift.make_bb."
            )
        return BlackBoxEnv(env, self.mp_wrapper(env), self.config)

    def wrap_hosted(self, env: gymnasium.Env) -> gymnasium.Env:
        if not issubclass(self.mp_wrapper, RawInterfaceWrapper):
            raise UsageError(
                f"{self.mp_wrapper.__name__} is the interface of a native task, but this task is "
                "hosted. Derive it from mjxshift.RawInterfaceWrapper."
            )
        return HostedBlackBox(self.mp_wrapper(env), self.config).made_by(self, env)


def read_mp_wrapper(given: Any) -> Any:
    found = import_reference(given) if isinstance(given, str) else given
    if not (isinstance(found, type) and issubclass(found, RawInterface | RawInterfaceWrapper)):
        raise UsageError(
            "mp_wrapper must be a subclass of mjxshift.RawInterface or of "
            f"mjxshift.RawInterfaceWrapper, not {given!r}."
        )
    return found

"""The description of one shift, as users write it."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

from mjxshift_errors import UsageError
from shifts.arguments import read_arguments
from shifts.errors import ShiftError
from shifts.registry import find_mode


@dataclasses.dataclass
class ShiftSpec:
    """One shift. A dict with the same keys works wherever a `ShiftSpec` does.

    A list holds at most 1,000 shifts. Each draws its random numbers from the episode's key combined
    with its *salt*, a hash of its target, mode, `param` and `index`. Two shifts with equal salts
    make the same draws, with a warning.

    Attributes:
        target: what the shift acts on, such as `dynamics` or `observation`.
        mode: how it acts, such as `scale` or `gauss`.
        params: the mode's own settings, which the shift reference lists.
        schedule: how the shift's strength changes during an episode. Without one it is 1.
        seed: seeds the shift in a Gymnasium environment that is reset without a seed. It has no
            effect anywhere else.
    """

    target: str
    mode: str
    params: dict[str, Any] = dataclasses.field(default_factory=dict)
    schedule: dict[str, Any] | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        find_mode(self.target, self.mode)
        if self.params is None:
            self.params = {}
        for name, value in (("params", self.params), ("schedule", self.schedule)):
            if value is not None and not isinstance(value, Mapping):
                raise ShiftError(f"{name!r} must be a mapping of names to values, not {value!r}.")

    @property
    def salt(self) -> int:
        """The number that separates this shift's random stream from every other shift's."""
        entity = [str(self.params.get(name, "")) for name in ("param", "index")]
        text = "|".join([self.target, self.mode, *entity])
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) % 2**31


SpecLike = ShiftSpec | Mapping[str, Any]


def as_spec(spec: SpecLike) -> ShiftSpec:
    if isinstance(spec, ShiftSpec):
        return spec
    if not isinstance(spec, Mapping):
        raise ShiftError(f"A shift is a mapping with 'target', 'mode' and 'params', not {spec!r}.")
    try:
        return ShiftSpec(**read_arguments(ShiftSpec, spec, "shift key"))
    except UsageError as error:
        raise ShiftError(str(error)) from None


def is_attack(spec: SpecLike) -> bool:
    """Returns whether the shift differentiates the policy, and so needs an actor."""
    spec = as_spec(spec)
    return (spec.target, spec.mode) == ("observation", "adversarial")

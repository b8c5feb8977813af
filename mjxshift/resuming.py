"""An evaluation or a training goes on only if everything that determines its result is unchanged.

- The grid, seed, episodes, engine, device, batch size, precision, number of processes and package
  versions are compared by their values. So are the task's arguments, model and sampler, wherever
  they were given.
- A policy file, a JAX policy or a converted PyTorch policy is compared by its weights and its
  traced program.
- A host policy is compared by its code, by all the objects that it reaches, and by its actions on
  fixed observations.
- Your own task, transform or shift is compared by its code, with the functions and constants that
  it uses. A native task is also compared by its traced program. Comments do not count.

Python objects can differ although the run is the same, as when one counts its calls, and some
cannot be read at all, such as an ONNX Runtime session. The run is then refused unless you give
`resume=True` or `--resume`. That never overrules a difference in a value, in a weight of a JAX
policy or in a model.
"""

import dataclasses
from collections.abc import Sequence

from mjxshift.errors import UsageError
from mjxshift.files import PathLike


@dataclasses.dataclass(frozen=True)
class Differences:
    """How two runs differ, in words.

    Attributes:
        certain: what is known to differ.
        in_code: Python code, or the objects that it reaches. That may be a mere counter, so a
            user can vouch for it.
        hidden: the types of the objects that cannot be compared at all.
    """

    certain: Sequence[str] = ()
    in_code: Sequence[str] = ()
    hidden: Sequence[str] = ()

    def allow(self, resume: bool) -> bool:
        return not self.certain and (resume or not (self.in_code or self.hidden))

    def refusal(self, folder: PathLike, listing: str, remedy: str) -> UsageError:
        """`listing` is what comes before the names of the differences."""
        names = self.certain or self.in_code
        found = f"{listing} {', '.join(names)}"
        if not names:
            found = f"that cannot be shown to be this one: no {', '.join(self.hidden)} can be read"
        vouch = "" if self.certain else " If you know that it is the same run, give --resume."
        return UsageError(
            f"{folder} holds an unfinished run {found}. {remedy} choose another folder, or "
            f"overwrite it (--overwrite).{vouch}"
        )

"""Decides whether an unfinished run in a folder is the one that is about to begin."""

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

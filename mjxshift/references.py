"""Objects named as `module:attribute`."""

import pkgutil
import sys
from typing import Any

from mjxshift.errors import UsageError, described


def is_reference(text: str) -> bool:
    module, colon, attribute = text.partition(":")
    return bool(colon) and all(map(str.isidentifier, [*module.split("."), *attribute.split(".")]))


def import_reference(reference: str) -> Any:
    try:
        return pkgutil.resolve_name(reference)
    except (ImportError, AttributeError) as error:
        raise UsageError(
            f"Cannot import {reference!r}: {error}. Write it as module:name, without '.py', with "
            "the module in the current folder or installed."
        ) from error
    except Exception as error:
        raise UsageError(f"Importing {reference!r} fails with {described(error)}.") from error


def is_instance(value: Any, reference: str) -> bool:
    """`isinstance` for the class of an optional library. Until that is imported, nothing is one."""
    is_imported = sys.modules.get(reference.partition(":")[0]) is not None
    return is_imported and isinstance(value, pkgutil.resolve_name(reference))

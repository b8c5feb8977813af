import os

import pytest

# Here and in every process that a test starts, no stored code may hide a change or a patch.
os.environ["MJXSHIFT_NO_CACHE"] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the cases of a `slow_except` test as slow, before `-m` selects."""
    for item in items:
        quick = item.get_closest_marker("slow_except")
        if quick and not item.callspec.id.startswith(quick.args):
            item.add_marker(pytest.mark.slow)

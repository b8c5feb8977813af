import gc
import os
from importlib.util import find_spec

import pytest

from benchmarks.scenes import assets
from tests import pretended_card

# Here and in every process that a test starts, no stored code may hide a change or a patch.
os.environ["MJXSHIFT_NO_CACHE"] = "1"
# A worker holds millions of traced objects, and at the usual 700 spends 5% of its time on them.
gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def menagerie_folder(tmp_path_factory):
    if not all(map(find_spec, (assets.LARGE, assets.HUMANOIDS, "mujoco_playground"))):
        pytest.skip("needs the extras robots and playground")
    return assets.link_menagerie(tmp_path_factory.mktemp("menagerie"))


@pytest.fixture
def menagerie(menagerie_folder, monkeypatch):
    """Lets Playground's robots load."""
    monkeypatch.setenv("MENAGERIE_ROOT", str(menagerie_folder))
    return menagerie_folder


@pytest.fixture
def nnx():
    """Flax 0.12.12 cannot import it beside JAX 0.12.2."""
    return pytest.importorskip("flax.nnx", exc_type=ImportError)


@pytest.fixture
def card():
    with pretended_card.installed() as pretended:
        yield pretended


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the cases of a `slow_except` test as slow, before `-m` selects."""
    for item in items:
        quick = item.get_closest_marker("slow_except")
        if quick and not item.callspec.id.startswith(quick.args):
            item.add_marker(pytest.mark.slow)

import gymnasium
import pytest

import mjxshift
from mjxshift.tasks.registry import entries


@pytest.fixture
def registries_restored():
    namespaces = mjxshift.MOVEMENT_PRIMITIVE_ENVIRONMENTS_FOR_NS
    catalogs = [mjxshift.ALL_MOVEMENT_PRIMITIVE_ENVIRONMENTS, *namespaces.values()]
    tables = [(table, dict(table)) for table in (entries(), gymnasium.registry, namespaces)]
    lists = [(ids, list(ids)) for catalog in catalogs for ids in catalog.values()]
    yield
    for table, content in tables:
        table.clear()
        table.update(content)
    for ids, content in lists:
        ids[:] = content

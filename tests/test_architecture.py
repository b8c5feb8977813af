"""Imports point down the list in docs/architecture.md, never up."""

import ast
from pathlib import Path

import mjxshift

ROOT = Path(__file__).parents[1]
LAYERS = "cli adapters evaluation learning hosted wrappers tasks rendering physics core".split()  # noqa: SIM905
SOURCES = [p for top in ("mjxshift", "shifts", "primitives") for p in (ROOT / top).rglob("*.py")]


def depth(module):
    top, _, rest = module.partition(".")
    if top != "mjxshift":
        return {"shifts": len(LAYERS) + 1, "primitives": len(LAYERS) + 1}.get(top, 99)
    part = rest.partition(".")[0]
    if part in ("__init__", "__main__"):
        return -1
    return LAYERS.index(part) if part in LAYERS else len(LAYERS)


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down():
    upward = []
    for path in SOURCES:
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for name in imports(path):
            across = {module.split(".")[0], name.split(".")[0]} == {"shifts", "primitives"}
            if across or depth(name) < depth(module):
                upward.append(f"{module} imports {name}")
    assert len(SOURCES) > 100 and not upward


def test_every_exported_name_exists():
    assert all(getattr(mjxshift, name) is not None for name in mjxshift.__all__)

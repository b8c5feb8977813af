"""The rules of docs/architecture.md."""

import ast
import collections
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("mjxshift", "mjxshift_errors", "shifts", "primitives")
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in PACKAGES
    for path in (ROOT / package).rglob("*.py")
}
TREES = {module: ast.parse(path.read_bytes()) for module, path in SOURCES.items()}
# The first column of the page's table, from the top down.
LAYERS = re.findall(
    r"^\| `(mjxshift\S*|shifts|primitives)` \|", (ROOT / "docs/architecture.md").read_text(), re.M
)


def depth(module):
    top, _, rest = module.partition(".")
    if top == "mjxshift" and rest in ("", "__main__"):
        return -1
    folder = f"{top}/{rest.partition('.')[0]}" if top == "mjxshift" else top
    return LAYERS.index(folder if (ROOT / folder).is_dir() else "mjxshift/*.py")


def imports(module):
    """The project's modules that it imports, also inside functions and for annotations."""
    names = []
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            parts = (f"{node.module}.{alias.name}" for alias in node.names)
            names += [part if part in SOURCES else node.module for part in parts]
    return {name for name in names if name in SOURCES}


def test_imports_point_down():
    upward = []
    for module in SOURCES:
        for name in imports(module):
            across = {module.split(".")[0], name.split(".")[0]} == {"shifts", "primitives"}
            if across or depth(name) < depth(module):
                upward.append(f"{module} imports {name}")
    assert len(SOURCES) > 100 and not upward


def test_no_modules_import_each_other_in_a_circle():
    graphlib.TopologicalSorter({module: imports(module) for module in SOURCES}).prepare()


def test_a_class_has_its_name_to_itself():
    """Suites have their own tasks of the same name, such as `Hopper`."""
    homes = collections.defaultdict(list)
    for module, tree in TREES.items():
        for node in tree.body:
            is_public = isinstance(node, ast.ClassDef) and not node.name.startswith("_")
            if is_public and not re.match(r"mjxshift\.tasks\.\w+\.", module):
                homes[node.name].append(module)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def test_each_layer_has_a_folder_of_tests():
    folders = [Path(layer).name for layer in LAYERS if layer not in ("mjxshift/*.py", PACKAGES[1])]
    assert [name for name in folders if not any((ROOT / "tests" / name).rglob("test_*.py"))] == []

"""A program written against the release keeps working."""

import itertools
import json
from pathlib import Path

import pytest

import mjxshift
from tests.manual import PAGES, examples_of, run_examples
from tests.release.cases import DATA
from tests.release.interface import public_interface

# Where an example asserts that something is not covered, and now it is, it must succeed instead.
LIFTED = {
    "your-own-task": {
        'load(SolidShell).engine == "mujoco"': 'load(SolidShell).engine == "fused"',
        '"The fused engine does not cover plane-mesh contacts" in str(caught[0].message)': (
            'not any("does not cover" in str(one.message) for one in caught)'
        ),
    }
}


def accepts_the_calls_of(old, new):
    """Every old argument keeps its name, its default and its place; a new one has a default."""
    if old is None or new is None:
        return old is None

    def positional(arguments):
        return list(itertools.takewhile(lambda name: not name.startswith("*"), arguments))

    keeps_places = positional(new)[: len(positional(old))] == positional(old)
    added = set(new) - set(old)
    optional = all("=" in argument or argument.startswith("*") for argument in added)
    return keeps_places and optional and set(old) - {"*"} <= set(new)


@pytest.mark.parametrize(
    ("new", "accepted"),
    [
        ("a b=1 * c=2 **more", True),
        ("a b=1 d=0 * e=0 c=2 **more", True),
        ("a d=0 b=1 * c=2 **more", False),
        ("a b=2 * c=2 **more", False),
        ("a * b=1 c=2 **more", False),
        ("a b=1 * c=2 d **more", False),
        ("a b=1 * c=2", False),
    ],
)
def test_the_check_of_arguments_tells_a_break_from_an_addition(new, accepted):
    assert accepts_the_calls_of(["a", "b=1", "*", "c=2", "**more"], new.split()) == accepted


def test_no_name_argument_task_or_flag_has_gone():
    released, current = json.loads((DATA / "interface.json").read_text()), public_interface()
    assert [name for name in released if name not in current] == []
    # An enum's signature is Python's own, and differs between its versions.
    del released["mjxshift.ActionDiscretizer.SamplingStrategy"]
    changed = [n for n, old in released.items() if not accepts_the_calls_of(old, current[n])]
    assert {name: (released[name], current[name]) for name in changed} == {}


def test_the_bundled_files_lie_where_the_manual_said():
    folder = Path(mjxshift.__file__).parent / "learning" / "bundled"
    assert (folder / "randomization.yaml").is_file()
    assert mjxshift.load_policy(folder / "Hopper-v5.dr.safetensors").low.shape == (3,)


@pytest.mark.slow_except("README", "shifts")
@pytest.mark.parametrize("page", sorted((DATA / "manual").iterdir()), ids=lambda page: page.stem)
def test_the_examples_of_the_released_manual_run(page, tmp_path, monkeypatch):
    if examples_of(page) in map(examples_of, PAGES):
        pytest.skip("Today's manual has the same examples, and its own test runs them.")
    text = page.read_text("utf-8")
    for refusal, success in LIFTED.get(page.stem, {}).items():
        assert refusal in text
        text = text.replace(refusal, success)
    (tmp_path / page.name).write_text(text, "utf-8")
    run_examples(tmp_path / page.name, tmp_path, monkeypatch)

"""Runs Fancy Gym's own tests on mjxshift, with only their imports changed.

    git clone https://github.com/ALRhub/fancy_gym
    python benchmarks/fancy_gym_tests.py fancy_gym/test [PYTEST ARGUMENTS]

The tests of its environments find the step-based ids by the name of their entry point, which
is an import too. Here they get every id in the namespace `fancy` but the tournament.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = ("test_fancy_envs.py", "test_black_box.py", "test_replanning_sequencing.py")
CHANGES = {
    r"(?m)^import fancy_gym$": "import mjxshift as fancy_gym",
    r"(?m)^from fancy_gym\S* import": "from mjxshift import",
    r'"fancy_gym" in spec.entry_point': 'spec.namespace == "fancy" and "tournament" not in id',
}


def main() -> int:
    source, *arguments = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "test")
        folder.mkdir()
        for name in (*TESTS, "utils.py", "__init__.py"):
            text = Path(source, name).read_text()
            for old, new in CHANGES.items():
                text = re.sub(old, new, text)
            (folder / name).write_text(text)
        return subprocess.run([sys.executable, "-m", "pytest", *arguments], cwd=scratch).returncode


if __name__ == "__main__":
    sys.exit(main())

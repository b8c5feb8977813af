"""The policies that come with mjxshift, as `<task id>.safetensors` and `<task id>.<variant>...`.

Windows allows no colon in a file's name, so a hyphen stands for that of an id.
"""

from pathlib import Path

# The manual gives users this path.
FOLDER = Path(__file__).parents[1] / "learning" / "bundled"
RANDOMIZATION = FOLDER / "randomization.yaml"


def bundled_policies(task_id: str) -> dict[str, Path]:
    """Returns a task's policy files by variant; the one that runs by default is `default`."""
    found = {}
    for path in sorted(FOLDER.glob("*.safetensors")):
        task, _, variant = path.stem.partition(".")
        if task == task_id.replace(":", "-"):
            found[variant or "default"] = path
    return found

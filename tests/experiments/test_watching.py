"""What watches a training run."""

import mjxshift
from tests.learning.toys import SMALL, Aim


def test_a_run_that_nothing_watches_writes_four_files(tmp_path):
    mjxshift.train(Aim, steps=128, out=tmp_path, **SMALL)
    names = ["config.json", "learning_curve.png", "policy.safetensors", "progress.csv"]
    assert sorted(path.name for path in tmp_path.iterdir()) == names

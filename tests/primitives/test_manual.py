import re
from pathlib import Path

import jax
import numpy as np


def test_the_examples_in_the_manual_run():
    manual = (Path(__file__).parents[2] / "docs" / "primitives.md").read_text(encoding="utf-8")

    @jax.jit  # One compilation is several times quicker than one per operation.
    def last_plan():
        names = {}
        exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
        return names["positions"]

    np.testing.assert_allclose(np.asarray(last_plan())[49], [0.3, 0.9], atol=1e-3)

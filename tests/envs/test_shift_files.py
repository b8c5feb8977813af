"""The forms of a file of shifts."""

import pytest

import mjxshift
from mjxshift.envs.shift_files import read_shifts

NOISE = "{target: reward, mode: gauss, params: {sigma: 5e-1}}"
ARMS = f"noisy:\n- {NOISE}\nclean: []\n"


@pytest.mark.parametrize(
    ("text", "arm"),
    [
        (f"- {NOISE}", ""),
        (f"\ufeffshifts:\r\n- {NOISE}\r\n", ""),
        (NOISE, ""),
        (ARMS, ":noisy"),
        (f"name: card\nhparams:\n  randomize:\n  - {NOISE}", ""),
        (f"grid:\n- {{name: nominal, shifts: []}}\n- {{name: 0.10, shifts: [{NOISE}]}}", ":0.10"),
    ],
)
def test_a_file_gives_its_list_of_shifts(tmp_path, text, arm):
    (tmp_path / "s.yaml").write_bytes(text.encode())
    expected = mjxshift.ShiftSpec("reward", "gauss", {"sigma": 0.5})
    assert read_shifts(f"{tmp_path}/s.yaml{arm}") == [expected]

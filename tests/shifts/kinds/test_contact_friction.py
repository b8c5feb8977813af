"""`contact_friction` of some geoms, against the friction of the contacts that C MuJoCo finds."""

import mujoco
import numpy as np
import pytest

from shifts import ShiftError
from tests.shifts.kinds.scenes import compiled, scene, shifted


def three_balls(random, mixing="max", pair=False, apart=False):
    """Three balls that touch the floor and, unless `apart`, each other."""

    def surface(name):
        friction, priority = random.choice([0.3, 0.6, 1.2]), random.choice([0, 0, 0, 1])
        bits = 'contype="1" conaffinity="0"' if apart and name != "floor" else ""
        return f'name="{name}" friction="{friction}" priority="{priority}" {bits}'

    balls = "".join(
        f'<body pos="{place} .09"><freejoint/><geom size=".1" {surface(name)}/></body>'
        for name, place in {"a": "0 0", "b": ".15 0", "c": ".07 .12"}.items()
    )
    listed = '<contact><pair geom1="floor" geom2="a" friction=".8 .8"/></contact>' * pair
    floor = f'<geom type="plane" size="1 1 1" {surface("floor")}/>'
    return compiled(scene(floor + balls, f'<option fricmix="{mixing}"/>{listed}'))


def frictions(model):
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return {frozenset(model.geom(g).name for g in c.geom): c.friction[0] for c in data.contact}


@pytest.mark.parametrize("mixing", ["max", "min", "geometric"])
def test_the_contacts_of_the_index_change_and_no_others_or_there_is_a_warning(mixing):
    random, silent = np.random.default_rng(0), 0
    for _ in range(60):
        model = three_balls(random, mixing, *(random.random(2) < 0.4).tolist())
        index = random.choice(["floor", "a", "b", "c"], random.integers(1, 5), False).tolist()
        factor = random.choice([0.25, 1, 3])
        edited, warned = shifted(model, param="contact_friction", index=index, factor=factor)
        before, after = frictions(model), frictions(edited)
        meant = {key: old * factor if key & set(index) else old for key, old in before.items()}
        assert (after == pytest.approx(meant)) == (warned == [])
        assert not (warned and len(index) == 4)
        silent += not warned
    assert silent > 35


BOXES = scene(
    """<geom name="floor" type="plane" size="9 9 1" friction="1"/>
    <body pos="0 0 .09"><freejoint/><geom name="a" size=".1" friction=".5" {0}/></body>
    <body pos="0 .15 .09"><freejoint/><geom name="b" size=".1" friction=".4" {0}/></body>"""
)
ON_FLOOR = frozenset({"floor", "a"}), frozenset({"floor", "b"})


@pytest.mark.parametrize(
    ("mode", "params", "value"),
    [("scale", {"factor": 0.1}, 0.1), ("scale", {"factor": 2}, 2), ("set", {"value": 0.2}, 0.2)],
)
@pytest.mark.parametrize("touching", [False, True])
def test_one_ball_slips_on_a_floor_that_holds_the_other(mode, params, value, touching):
    model = compiled(BOXES.format("" if touching else 'conaffinity="0"'))
    edited, warned = shifted(model, mode, param="contact_friction", index="a", **params)
    assert [frictions(edited)[key] for key in ON_FLOOR] == pytest.approx([value, 1])
    assert ["'a' with 'b'" in warning for warning in warned] == [True] * touching


def test_all_contacts_can_be_set_and_translated():
    model = three_balls(np.random.default_rng(0), pair=True)
    before = frictions(model)
    edited, warned = shifted(model, "set", param="contact_friction", value=0.05)
    assert frictions(edited) == pytest.approx(dict.fromkeys(before, 0.05)) and not warned
    edited, warned = shifted(model, "translate", param="contact_friction", offset=0.5)
    assert frictions(edited) == pytest.approx({k: v + 0.5 for k, v in before.items()})


def test_independent_draws_need_geoms_with_frictions_of_their_own():
    draws = {"param": "contact_friction", "index": ["a", "b"], "independent": True}
    feet = compiled(BOXES.format('priority="1" conaffinity="0"'))
    edited, warned = shifted(feet, "uniform", low=2, high=3, **draws)
    factors = [frictions(edited)[key] / frictions(feet)[key] for key in ON_FLOOR]
    assert 2 < min(factors) < max(factors) < 3 and not warned
    with pytest.raises(ShiftError, match="Leave out 'independent'"):
        shifted(compiled(BOXES.format("")), "uniform", **draws)

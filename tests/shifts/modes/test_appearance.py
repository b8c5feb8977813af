import colorsys
import copy

import numpy as np
import pytest

from shifts import ShiftSpec

RAMP = {"type": "linear", "start": 0, "end": 1, "t1": 8}
COLOURS = np.random.default_rng(0).uniform(size=(5, 4))
COLOURS[:, 3] = [1, 1, 0.95, 0.5, 1]


def appearance(mode, schedule=None, **params):
    return ShiftSpec("appearance", mode, params, schedule)


@pytest.fixture
def paint(play, hopper):
    def run(*specs, colours=COLOURS):
        """Returns the geoms' colours during each of 9 steps."""
        model = copy.copy(hopper.mj_model)
        model.geom_rgba = colours
        run = play(*specs, steps=9, model={"geom_rgba": colours}, mj_model=model)
        return run.model["geom_rgba"][0]

    return run


def test_the_published_hue(paint, hopper):
    turned = paint(
        appearance("hue", geom="torso_geom", degrees=180), colours=hopper.nominal("geom_rgba")
    )
    np.testing.assert_allclose(turned[0, 1], [0.4, 0.6, 0.8, 1], atol=1e-6)


def test_hue_turns_in_hsv(paint):
    expected = np.tile(COLOURS, (9, 1, 1))
    for k, geom in np.ndindex(9, 5):
        hue, saturation, value = colorsys.rgb_to_hsv(*COLOURS[geom, :3])
        turned = (hue - 500 * k / 8 / 360) % 1
        expected[k, geom, :3] = colorsys.hsv_to_rgb(turned, saturation, value)
    np.testing.assert_allclose(
        paint(appearance("hue", RAMP, geoms="all", degrees=-500)), expected, atol=1e-6
    )


def test_tint_blends_the_opaque_geoms_with_a_prefix(paint):
    tinted = paint(appearance("tint", RAMP, geom_prefix=["t", "leg"], degrees=200, value=0.7))
    expected, colour = COLOURS.copy(), colorsys.hsv_to_rgb(200 / 360, 0.85, 0.7)
    expected[1:3, :3] = 0.75 * COLOURS[1:3, :3] + 0.25 * np.array(colour)
    np.testing.assert_allclose(tinted[2], expected, atol=1e-6)


def test_swap_blends_whole_colours(paint):
    swapped = paint(appearance("swap", RAMP, geom_a="leg_geom", geom_b=0))
    np.testing.assert_allclose(
        swapped[2], 0.75 * COLOURS + 0.25 * COLOURS[[3, 1, 2, 0, 4]], atol=1e-6
    )


def test_appearance_builds_on_earlier_shifts(paint):
    painted = paint(
        appearance("set", param="geom_rgba", index=1, value=[0.8, 0, 0, 1]),
        appearance("hue", geom=1, degrees=120),
        appearance("scale", param="geom_rgba", index=1, factor=0.5),
        appearance("translate", param="geom_rgba", index=1, offset=[0.1, 0, 0, 0.5]),
        colours=np.ones((5, 4)),
    )
    np.testing.assert_allclose(painted[-1, 1], [0.1, 0.4, 0, 1], atol=1e-6)

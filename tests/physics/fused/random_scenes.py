"""Seeded scenes of several trees, with every shape, explicit pairs and equality constraints.

They leave out most actuators and sensors of `random_models.py`, and so compile sooner.
"""

import itertools

import mujoco
import numpy as np

from tests.physics.fused import oracle
from tests.physics.fused.random_models import INTEGRATORS, Builder, tag

SOLIDS = ("sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh")
ROUND = ("sphere", "capsule")
CONES = ("elliptic", "pyramidal")
EQUALITIES = ("connect", "weld", "joint", "tendon")


def assets(random):
    """A lopsided mesh, and a height field."""
    vertices = random.normal(size=(14, 3))
    vertices *= [0.08, 0.11, 0.15] / np.linalg.norm(vertices, axis=1, keepdims=True)
    heights = random.uniform(size=30)
    return tag(
        "asset",
        tag("mesh", name="mesh", vertex=vertices + 0.02),
        tag("hfield", name="hfield", nrow=5, ncol=6, size=[0.7, 0.6, 0.1, 0.05], elevation=heights),
    )


def shape(kind, size):
    return {"type": kind, **({kind: kind} if kind in ("mesh", "hfield") else {"size": size})}


class SceneBuilder(Builder):
    def __init__(self, seed, parents, shapes, ground, pairs, equalities):
        super().__init__(seed, len(parents))
        self.parents, self.shapes, self.ground = np.array(parents), shapes, ground
        self.pairs, self.equalities = pairs, equalities
        self.power = self.random.choice([1, 2, 2.5, 1.3])

    def softness(self, suffix=""):
        found = super().softness(suffix)
        if found[f"solimp{suffix}"]:
            found[f"solimp{suffix}"][4] = self.power
        return found

    def geom(self, number):
        return tag(
            "geom",
            name=f"geom{number}",
            **shape(self.random.choice(self.shapes), self.between(0.05, 0.15, 3)),
            condim=self.random.choice([1, 3, 3, 4, 6]),
            friction=self.between([0.3, 0.01, 0.01], [1.5, 0.1, 0.1]),
            margin=self.maybe(0.01),
            gap=self.maybe(0.005, 0.2),
            priority=self.maybe(1, 0.3),
            **self.pose(0.1),
            **self.softness(),
        )

    def body(self, number):
        is_root = self.parents[number] < 0
        kinds = ["hinge", "hinge", "slide", "ball", "slide hinge"]
        joints = self.random.choice(["free", "free", "slide slide hinge"] if is_root else kinds)
        place = self.pose(0.2)
        place["pos"][2] += 0.2 * is_root
        return tag(
            "body",
            *map(self.joint, joints.split()),
            self.geom(number),
            tag("site", name=f"site{number}", **self.pose(0.1)),
            *map(self.body, np.flatnonzero(self.parents == number)),
            name=f"body{number}",
            **place,
        )

    def explicit_pairs(self):
        """Most of them override a pair that would touch anyway; the ghost meets nothing else."""
        names = [f"geom{number}" for number in range(self.count)]
        choices = [*itertools.product(["floor", "ghost"], names), *itertools.combinations(names, 2)]
        for both in self.random.permutation(choices)[: self.pairs]:
            yield tag(
                "pair",
                **dict(zip(("geom1", "geom2"), self.random.permutation(both), strict=True)),
                condim=self.random.choice([1, 3, 4, 6]),
                friction=self.between([0.3, 0.3, 0.01, 0.01, 0.01], [1.5, 1.5, 0.1, 0.1, 0.1]),
                solreffriction=self.maybe(self.maybe([0.03, 1]) or [0, -30], 0.7),
                margin=self.maybe(0.02),
                gap=self.maybe(0.01),
                **self.softness(),
            )

    def equality(self, kind):
        def two(role, names, may_be_alone=True):
            first, second = self.random.permutation(names)[:2]
            return {f"{role}1": first, f"{role}2": self.maybe(second, 0.8 if may_be_alone else 1)}

        if kind in ("joint", "tendon"):
            names = self.joints["hinge"] + self.joints["slide"] if kind == "joint" else ["a", "b"]
            ends = {**two(kind, names), "polycoef": self.between(-1, 1, 5) * [0.05, 1, 1, 1, 1]}
        elif self.maybe(True, 0.4):
            ends = two("site", [f"site{n}" for n in (*range(self.count), "mocap")], False)
        else:
            ends = two("body", [f"body{n}" for n in (*range(self.count), "mocap")])
            ends["anchor"] = self.between(-0.1, 0.1, 3)
            if kind == "weld":
                ends["relpose"] = self.maybe([*self.between(-0.2, 0.2, 3), 1, 0.2, -0.3, 0.1], 0.3)
        scale = self.maybe(self.between(0.05, 2)) if kind == "weld" else None
        return tag(kind, **ends, torquescale=scale, **self.softness())

    def tendons(self):
        if "tendon" in self.equalities:
            for name in "ab":
                coupled = self.random.permutation(self.joints["hinge"] + self.joints["slide"])[:3]
                path = [tag("joint", joint=joint, coef=self.between(-2, 2)) for joint in coupled]
                yield tag("fixed", *path, name=name, range=self.maybe([-0.2, 0.1]))

    def xml(self, options):
        bodies = [self.body(root) for root in np.flatnonzero(self.parents < 0)]
        tilt = self.maybe([0.1, -0.05, 1])
        floor = tag("geom", name="floor", **shape(self.ground, [1, 1, 1]), zaxis=tilt, condim=1)
        ghost = tag("geom", name="ghost", size=0.15, contype=0, conaffinity=0)
        mocap = tag("body", ghost, tag("site", name="sitemocap"), name="bodymocap", mocap="true")
        flags = dict.fromkeys(options.pop("disable", ()), "disable")
        defaults = {
            "integrator": INTEGRATORS[self.seed % 3],
            "cone": CONES[self.seed % 2],
            "impratio": self.maybe(self.between(0.5, 10), 0.7),
            "timestep": 0.004,
        }
        sensors = [tag(kind, site="site0") for kind in ("force", "torque", "accelerometer")]
        return tag(
            "mujoco",
            tag("compiler", angle="radian"),
            tag("option", tag("flag", **flags), **defaults | options),
            assets(self.random),
            tag("worldbody", floor, mocap, *bodies),
            tag("contact", *self.explicit_pairs()),
            tag("tendon", *self.tendons()),
            tag("equality", *map(self.equality, self.equalities)),
            tag("sensor", *sensors),
        )


def random_scene(
    seed,
    parents=(-1, 0, 1, -1, 3, -1),
    shapes=ROUND,
    ground="plane",
    pairs=4,
    equalities=(),
    damped=True,
    **options,
):
    """`parents` has an entry for each body. `options` are MJCF's, and the flags to `disable`."""
    builder = SceneBuilder(seed, parents, shapes, ground, pairs, equalities)
    model = mujoco.MjModel.from_xml_string(builder.xml(options))
    model.dof_damping *= damped
    return model


def scene_states(models, episode=20):
    """Returns a state for each of `models`, with some of its equalities switched off."""
    solved = {id(model): model for model in models}
    solved = {key: oracle.converging(model) for key, model in solved.items()}
    states = oracle.visited_states([solved[id(m)] for m in models], episode=episode, push=0.3)
    assert np.abs(states["qvel"]).max() < 200, "This scene is unstable."
    # A kick spoils the warm start, so that the solver has work to do.
    random = np.random.default_rng(0)
    states["qvel"][::2] = random.normal(states["qvel"][::2], 0.3)
    if models[0].neq:
        states["eq_active"] = random.random((len(models), models[0].neq)) < 0.7
    return states


def set_radii(model):
    """Makes MuJoCo's own culling, and its colliders' early exits, right for changed geoms."""
    for geom, (kind, size) in enumerate(zip(model.geom_type, model.geom_size, strict=True)):
        model.geom_rbound[geom] = {
            "SPHERE": size[0],
            "CAPSULE": size[0] + size[1],
            "CYLINDER": np.hypot(size[0], size[1]),
            "ELLIPSOID": size.max(),
            "BOX": np.linalg.norm(size),
        }.get(mujoco.mjtGeom(kind).name[7:], model.geom_rbound[geom])
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_MIDPHASE

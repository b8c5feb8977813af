"""Seeded robots that between them use everything the fused engine covers."""

import re

import mujoco
import numpy as np

INTEGRATORS = ("Euler", "RK4", "implicitfast")
FLAGS = (
    "eulerdamp",
    "refsafe",
    "clampctrl",
    "spring",
    "damper",
    "limit",
    "filterparent",
    "gravity",
)
SITE_SENSORS = ("touch", "accelerometer", "velocimeter", "gyro", "magnetometer")
FRAME_SENSORS = ("pos", "quat", "xaxis", "yaxis", "zaxis", "linvel", "angvel")
MODES = ("fixed", "track", "trackcom", "targetbody", "targetbodycom")
# Bit 1 is the floor, 2 a capsule or a box, and 4 a sphere: shapes meet if they have a collider.
SHAPES = {
    "sphere": (4, 7),
    "capsule": (2, 7),
    "box": (2, 7),
    "cylinder": (0, 5),
    "ellipsoid": (0, 1),
}


def tag(name, /, *children, **attributes):
    text = " ".join(
        f'{k}="{" ".join(map(str, np.ravel(v)))}"' for k, v in attributes.items() if v is not None
    )
    return f"<{name} {text}>{''.join(children)}</{name}>"


class Builder:
    def __init__(self, seed, bodies):
        self.seed, self.random, self.count = seed, np.random.default_rng(seed), bodies
        self.joints = {"hinge": [], "slide": [], "ball": [], "free": []}
        self.spatial = seed % 2

    def maybe(self, value, chance=0.5):
        return value if self.random.random() < chance else None

    def between(self, low, high, size=None):
        return self.random.uniform(low, high, size)

    def pose(self, reach):
        return {
            "pos": self.between(-reach, reach, 3),
            "quat": self.maybe(self.between(-1, 1, 4), 0.7),
        }

    def softness(self, suffix=""):
        solref = self.maybe(self.between([0.002, 0.7], [0.04, 1.3]), 0.8)
        solimp = [*self.between([0.5, 0.9, 0.001, 0.2], [0.9, 0.99, 0.05, 0.8]), 2]
        solimp[4] = self.random.integers(1, 4) if suffix else 2
        return {
            f"solref{suffix}": [-2000, -50] if solref is None else solref,
            f"solimp{suffix}": self.maybe(solimp),
        }

    def joint(self, kind):
        name = f"{kind}{len(self.joints[kind])}"
        self.joints[kind].append(name)
        passive = {
            key: self.maybe(self.between(0, top), 0.4)
            for key, top in {"damping": 1, "stiffness": 5, "frictionloss": 0.5}.items()
        }
        passive["actuatorgravcomp"] = self.maybe("true")
        if kind == "free":
            return tag("joint", name=name, type=kind, **passive)
        span = {"hinge": [-0.3, 0.2], "slide": [-0.05, 0.1], "ball": [0, 0.3]}[kind]
        scalar = {"ref": self.between(-0.04, 0.04), "springref": 0.1, "actuatorfrcrange": [-1, 2]}
        return tag(
            "joint",
            name=name,
            type=kind,
            pos=self.maybe(self.between(-0.1, 0.1, 3)),
            axis=self.maybe(self.between(-1, 1, 3), 0.8),
            range=self.maybe(span, 0.7),
            margin=self.maybe(0.02),
            armature=self.between(0.01, 0.1),
            **passive,
            **{key: self.maybe(value) for key, value in scalar.items() if kind != "ball"},
            **self.softness("limit"),
            **self.softness("friction"),
        )

    def geom(self, number):
        shape = self.random.choice(list(SHAPES), p=[0.2, 0.35, 0.25, 0.1, 0.1])
        return tag(
            "geom",
            name=f"geom{number}",
            type=shape,
            size=self.between(0.05, 0.15, 3),
            contype=SHAPES[shape][0],
            conaffinity=SHAPES[shape][1],
            condim=self.random.choice([1, 3, 3, 4, 6]),
            friction=self.between([0.3, 0.01, 0.01], [1.5, 0.1, 0.1]),
            margin=self.maybe(0.01),
            gap=self.maybe(0.005, 0.2),
            priority=self.maybe(1, 0.3),
            **self.pose(0.1),
            **self.softness(),
        )

    def body(self, number, parents):
        is_root = parents[number] < 0
        kinds = ["hinge", "hinge", "slide", "ball", "hinge hinge", "slide hinge", "slide ball", ""]
        joints = self.random.choice(["free", "free", "slide slide hinge"] if is_root else kinds)
        zone = self.random.choice(list(SHAPES))
        aim = {"mode": self.random.choice(MODES), "target": "body0", "pos": self.between(-1, 1, 3)}
        place = self.pose(0.2)
        place["pos"][2] += 0.3 * is_root
        return tag(
            "body",
            *map(self.joint, joints.split()),
            self.geom(number),
            *(self.pulleys() if self.spatial and number == 1 else ()),
            tag(
                "site",
                name=f"site{number}",
                type=zone,
                size=self.between(0.05, 0.2, 3),
                **self.pose(0.1),
            ),
            tag("camera", quat=self.between(-1, 1, 4), **aim),
            tag("light", dir=self.between(-1, 1, 3), **aim),
            *(self.body(child, parents) for child in np.flatnonzero(parents == number)),
            name=f"body{number}",
            gravcomp=self.maybe(0.5, 0.4),
            **place,
        )

    def tendons(self):
        def options():
            return {
                "stiffness": self.maybe(5),
                "damping": self.maybe(0.5),
                "frictionloss": self.maybe(0.3),
                "margin": self.maybe(0.01),
                "actuatorfrcrange": self.maybe([-0.5, 1]),
                **self.softness("limit"),
            }

        scalars = self.joints["hinge"] + self.joints["slide"]
        coupled = [tag("joint", joint=name, coef=self.between(-2, 2)) for name in scalars[:2]]
        if coupled:
            yield tag(
                "fixed",
                *coupled,
                name="fixed",
                range=[-0.2, 0.1],
                springlength=[-0.05, 0.05],
                armature=self.maybe(0.02),
                **options(),
            )
        if self.spatial:
            sites = [tag("site", site=f"site{n}") for n in self.random.permutation(self.count)]
            path = [*sites[:3], tag("pulley", divisor=2), tag("site", site="hook"), sites[0]]
            armature = self.maybe(0.1)
            yield tag(
                "spatial", *path, name="spatial", range=[0, 1.2], armature=armature, **options()
            )
            around = [
                tag("geom", geom=shape, sidesite=self.random.choice([None, "rim", "hub", "site0"]))
                for shape in self.random.permutation(["ball", "drum"])
            ]
            path = [sites[0], around[0], sites[1], around[1], tag("site", site="hook")]
            yield tag("spatial", *path, name="wrapped", **options())

    def pulleys(self):
        """Geoms that only tendons meet, with a site inside both and one outside."""
        ghost = {"size": [0.1, 0.1], "contype": 0, "conaffinity": 0, "mass": 0}
        yield tag("geom", name="ball", type="sphere", **ghost, **self.pose(0.03))
        yield tag("geom", name="drum", type="cylinder", **ghost, **self.pose(0.03))
        yield tag("site", name="hub") + tag("site", name="rim", pos=[0.1, 0.2, 0.1])

    def transmissions(self, tendons):
        def rotor():
            return {"damping": self.maybe(0.1, 0.3), "armature": self.maybe(0.01, 0.3)}

        def sites(*roles):
            names = ["hook", *(f"site{number}" for number in range(self.count))]
            return dict(zip(roles, self.random.permutation(names), strict=False))

        for name in self.joints["hinge"] + self.joints["slide"]:
            yield {"gear": self.between(0.5, 2), "joint": name, **rotor()}
        for name in tendons + tendons[:1]:
            yield {
                "gear": self.between(0.5, 2),
                "tendon": name,
                **({} if name == "wrapped" else rotor()),
            }
        for name in self.joints["ball"] + self.joints["free"]:
            frame = self.random.choice(["joint", "jointinparent"])
            yield {"gear": self.between(-0.3, 0.3, 6), frame: name, **rotor()}
        yield {"gear": self.between(-1, 1, 6), **sites("site")}
        turning = self.maybe([0, 0, 0, 0.2, 0.2, 0.2]) or 1
        yield {"gear": self.between(-1, 1, 6) * turning, **sites("site", "refsite")}
        yield {"gear": 0.7, "cranklength": 0.3, **sites("cranksite", "slidersite")}

    def actuators(self, tendons):
        muscle = [0.75, 1.05, self.random.choice([-1, 3]), 10, 0.5, 1.6, 1.5, 1.3, 1.2]
        laws = [
            {},
            {"gainprm": 5, "biastype": "affine", "biasprm": [0, -5, -0.5]},
            {"gainprm": 5, "biastype": "affine", "biasprm": [0, -5, -0.5]},
            {"biastype": "affine", "biasprm": [0.1, 0, -1]},
            {"gaintype": "affine", "gainprm": [1, 0.5, -0.2]},
            {"gaintype": "muscle", "biastype": "muscle", "gainprm": muscle, "biasprm": muscle},
        ]
        for transmission in self.transmissions(tendons):
            lag = {
                "dyntype": self.random.choice(["integrator", "filter", "filterexact", "muscle"]),
                "dynprm": [*self.between(0.01, 0.05, 2), self.maybe(0.4) or 0],
                "actrange": self.maybe([-0.3, 0.6]),
                "actearly": self.maybe("true"),
            }
            yield tag(
                "general",
                **transmission,
                **self.random.choice(laws),
                **(self.maybe(lag, 0.6) or {}),
                ctrlrange=self.maybe([-1, 0.8]),
                forcerange=self.maybe([self.maybe(0.1, 0.2) or -2, 1]),
                lengthrange=[-0.2, 0.4],
                group=self.maybe(2, 0.15),
            )

    def sensors(self, tendons):
        def frame(prefix):
            kind = self.random.choice(["body", "xbody", "geom", "site"])
            name = f"{kind.lstrip('x')}{self.random.integers(self.count)}"
            return {f"{prefix}type": kind, f"{prefix}name": name}

        for kind in SITE_SENSORS + ("force", "torque") * (not self.spatial):
            yield tag(
                kind, site=f"site{self.random.integers(self.count)}", cutoff=self.maybe(5, 0.2)
            )
        yield from (tag("touch", site=f"site{number}") for number in range(self.count))
        for kind in FRAME_SENSORS:
            yield tag(f"frame{kind}", **frame("obj"), **(self.maybe(frame("ref")) or {}))
        yield from (tag(kind, **frame("obj")) for kind in ("framelinacc", "frameangacc"))
        yield from (tag(f"subtree{kind}", body="body0") for kind in ("com", "linvel", "angmom"))
        for kinds, attribute, names in [
            (("jointpos", "jointvel", "jointactuatorfrc"), "joint", self.joints["hinge"][:1]),
            (("ballquat", "ballangvel"), "joint", self.joints["ball"][:1]),
            (("tendonpos", "tendonvel"), "tendon", tendons),
            (("actuatorpos", "actuatorvel", "actuatorfrc"), "actuator", ["first"]),
        ]:
            yield from (tag(kind, **{attribute: name}) for kind in kinds for name in names)

    def xml(self):
        parents = np.array([-1, *(self.random.integers(n) for n in range(1, self.count))])
        if self.seed % 4 < 2:
            parents[-1] = -1
        bodies = [self.body(root, parents) for root in np.flatnonzero(parents < 0)]
        tendons = list(self.tendons())
        names = re.findall(r'name="(\w+)"', "".join(tendons))
        floor = tag(
            "geom",
            type="plane",
            size=[1, 1, 1],
            zaxis=self.maybe([0.1, -0.05, 1]),
            condim=1,
            conaffinity=0,
        )
        rock = tag(
            "geom", type="capsule", size=[0.05, 0.2], contype=2, conaffinity=6, **self.pose(0.1)
        )
        option = tag(
            "option",
            tag("flag", **{flag: self.maybe("disable", 0.1) for flag in FLAGS}),
            integrator=INTEGRATORS[self.seed % 3],
            timestep=0.004,
            actuatorgroupdisable=2,
            impratio=self.maybe(2),
            density=self.maybe(50),
            viscosity=self.maybe(0.1),
            wind=self.between(-1, 1, 3),
        )
        return tag(
            "mujoco",
            tag("compiler", angle="radian"),
            option,
            tag(
                "worldbody",
                floor,
                tag("site", name="hook", pos=[0, 0, 1]),
                tag("body", rock, mocap="true"),
                *bodies,
            ),
            tag("tendon", *tendons),
            tag(
                "actuator", "".join(self.actuators(names)).replace(" gear", ' name="first" gear', 1)
            ),
            tag("sensor", *self.sensors(names)),
        )


def random_model(seed, bodies=4):
    return mujoco.MjModel.from_xml_string(Builder(seed, bodies).xml())

"""Movement primitives (ProMP, DMP, ProDMP) and tracking controllers as pure JAX functions.

The only other libraries that this package needs are JAX and NumPy.
"""

from primitives.controllers import (
    Controller,
    MetaWorldController,
    PDController,
    PositionController,
    VelocityController,
    make_controller,
)
from primitives.distribution import ProMPDistribution
from primitives.dmp import DMP
from primitives.errors import PrimitiveError
from primitives.factory import make_generator
from primitives.fitting import fit
from primitives.generator import Cursor, Generator
from primitives.phase import Timing
from primitives.prodmp import ProDMP
from primitives.promp import ProMP

__all__ = [
    "DMP",
    "Controller",
    "Cursor",
    "Generator",
    "MetaWorldController",
    "PDController",
    "PositionController",
    "PrimitiveError",
    "ProDMP",
    "ProMP",
    "ProMPDistribution",
    "Timing",
    "VelocityController",
    "fit",
    "make_controller",
    "make_generator",
]

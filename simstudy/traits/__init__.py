"""Distributions of the traits, as a fit assumes them. A new file here with a named `Density` adds one."""

from simstudy.registry import discover
from simstudy.traits.density import Density

DENSITIES: dict[str, type[Density]] = discover(__name__, Density)

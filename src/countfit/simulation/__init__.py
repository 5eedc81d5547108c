"""Data from a model that the user states, and the power of an analysis of such data."""

from countfit.simulation.generator import simulate
from countfit.simulation.rejections import power

__all__ = ["power", "simulate"]

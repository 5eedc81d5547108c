"""Data from a model that the user states, and the power of an analysis of such data."""

from countfit.api.simulation.generator import simulate
from countfit.api.simulation.rejections import power

__all__ = ["power", "simulate"]

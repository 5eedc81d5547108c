"""Residuals and checks of a fitted model."""

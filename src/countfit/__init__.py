"""Regression on counts."""

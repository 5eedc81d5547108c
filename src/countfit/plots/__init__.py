"""Plots. `values` works out a small table for each, `draw` puts it on axes, and `kinds` joins the two."""

"""The one solver, and what it needs at boundaries. This layer knows no formula and no single family."""

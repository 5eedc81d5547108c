"""Formulas, their coding as matrices, and blocks of rows. This layer knows no likelihood."""

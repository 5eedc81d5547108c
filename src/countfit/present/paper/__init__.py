"""A table for a paper: its cells, and the formats that they are written in."""

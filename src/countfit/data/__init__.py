"""Files, frames and partitions. This layer knows columns, not models."""

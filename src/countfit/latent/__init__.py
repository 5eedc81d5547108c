"""Latent terms: effects by group, the ways of fitting them, and what is known of them afterwards."""

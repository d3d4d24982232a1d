"""Deterministic equivalents: limits of traces in the user's own matrices, as short as a paper has them."""

"""Exact means over Gaussian and Wigner matrices."""

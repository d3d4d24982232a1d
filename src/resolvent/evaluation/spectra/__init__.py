"""The limiting spectrum of a symmetric random matrix."""

"""Kronecker and Hadamard products, vec and diag, as networks of indices."""

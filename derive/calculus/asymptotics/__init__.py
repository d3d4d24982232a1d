"""Limits and remainders."""

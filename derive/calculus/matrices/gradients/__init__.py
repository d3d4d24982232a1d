"""Gradients and Jacobians of exact matrix expressions."""

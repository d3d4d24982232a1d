"""Expectations as SymPy objects, and the calculus that reduces them."""

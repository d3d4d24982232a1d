"""NumPy functions of exact matrix expressions."""

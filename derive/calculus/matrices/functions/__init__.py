"""Functions of symmetric matrices under a trace, rewritten as means over a law or integrals of resolvents."""

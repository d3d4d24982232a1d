"""A Kernel in ball arithmetic: roots, integrals and digits that can be trusted."""

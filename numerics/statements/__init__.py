"""The second route: a statement evaluated as it is written, with nothing derived or simplified.

A derivative is a difference, a mean a quadrature, an unknown a root solved afresh and a matrix a finite one.
The functions and the laws come from the tables here, and none from the engine.
"""

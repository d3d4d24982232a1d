"""Outputs that are exact matrix expressions: their formulas, values and modules."""

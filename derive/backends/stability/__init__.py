"""Equal formulas that keep their digits in float64: candidates, their measurement, and the choice."""

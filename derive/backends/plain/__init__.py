"""Short modules in plain float64, to paste into a repository."""

"""From a source to its values: float64, balls, limits and spectra."""

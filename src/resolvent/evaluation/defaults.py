"""Defaults that the command line and the API share."""

# Seconds for one symbolic step, or for one point at high precision.
TIMEOUT = 60.0

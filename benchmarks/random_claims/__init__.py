"""Claims composed at random across features, whose truth is known from their construction.

A family, such as `kinks.derivative`, draws a statement and works out whether it is true. `compose` joins
statements of different families, and rewrites them in ways that keep the truth. `score` verifies them.
"""

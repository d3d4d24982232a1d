"""A user's design matrix: reading it, its spectrum, and the risk of gradient descent on it."""

"""Reading a user's design matrix, from a file or from Python."""

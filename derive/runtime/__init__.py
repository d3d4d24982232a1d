"""Code that generated modules carry with them. Each gets only the definitions that it uses."""

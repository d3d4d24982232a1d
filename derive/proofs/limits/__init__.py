"""Limits of a kernel's output: by series guided by its values in balls, or from their trend."""

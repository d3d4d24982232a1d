"""Every root of a system, its stability, and what becomes of it along a sweep."""

"""Claims, and the exact and high-precision means of deciding them."""

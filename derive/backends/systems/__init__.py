"""What the formulas of a system say about its roots, whichever back end then finds them."""

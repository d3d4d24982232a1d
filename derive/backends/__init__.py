"""Each back end prints or runs the same Kernel."""

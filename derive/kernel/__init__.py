"""The Kernel: the stages that every back end prints or runs, and the passes over them."""

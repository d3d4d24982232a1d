"""From a Kernel to the text of a stand-alone NumPy module."""

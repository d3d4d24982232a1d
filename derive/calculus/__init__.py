"""From a Model to its Kernel: derivatives, expectations, random matrices and limits."""

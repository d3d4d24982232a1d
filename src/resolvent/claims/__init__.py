"""From a claim to its verdict: which means are tried, in what order, and for how long."""

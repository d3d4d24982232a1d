"""Matrix expressions: exact identities, and the limits of random ones."""

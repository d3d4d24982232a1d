"""Evidence that an evaluator is right."""

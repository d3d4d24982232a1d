"""From a user's text to a Model and its values. Text is parsed, never executed."""

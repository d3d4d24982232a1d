"""Pages, tables and figures, and the rule for writing files."""

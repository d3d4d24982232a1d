"""Results as a page, as Markdown and in a notebook."""

"""Turn edits of Python files into affected records. ``edits`` is the entry point."""

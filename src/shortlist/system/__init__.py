"""git, processes, files, formatting and diagnostics: nothing here is specific to selection."""

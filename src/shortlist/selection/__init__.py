"""Join the store, the workspace and planning, to select tests and to save their records."""

"""Snapshots of the state that importing a project produces, taken in a separate process."""

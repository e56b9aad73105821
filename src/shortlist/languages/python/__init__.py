"""Python: analysis, recording, runners and mutation."""

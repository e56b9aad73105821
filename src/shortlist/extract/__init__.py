"""Turn REPL transcripts into tests: one pipeline (``pipeline.py``) and a package per language."""

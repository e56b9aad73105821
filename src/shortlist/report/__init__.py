"""Render a plan, its change and past runs as one HTML page, or as Markdown."""

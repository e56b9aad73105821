"""Readers and writers of report formats. Each format has a module, imported on first use."""

"""Observe what Python code runs and reads."""

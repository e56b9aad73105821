"""The suite protocol, its life cycle, and the runner for one process per test."""

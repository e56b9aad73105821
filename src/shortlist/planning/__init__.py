"""Pure functions that order tests, and apply budgets and shards."""

"""``shortlist export``: the coverage of every recorded test, mapped to the current content."""

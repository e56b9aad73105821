"""Use cases that span suites: explain, patch check, watch and gaps."""

"""One package per language. Each is listed in shortlist.config.languages."""

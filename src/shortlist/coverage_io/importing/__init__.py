"""Convert reports to records. A report shows less than a recorder, so these are conservative."""

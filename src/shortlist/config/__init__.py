"""Project settings and command options."""

"""Pure functions that find changed functions, and changed lines that no test runs."""

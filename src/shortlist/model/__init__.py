"""Records, changes and plans as plain data, the errors, and the ``Rule`` enum."""

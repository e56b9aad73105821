"""pytest suites: the plugin, and the suite class through which the command line starts it."""

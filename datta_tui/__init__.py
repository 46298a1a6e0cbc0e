"""The terminal front end of datta-tui. Its interface is the command line; these modules are internal."""

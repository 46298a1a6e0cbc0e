"""From run records to the numbers of tables and figures. Nothing that a record names is imported or run."""

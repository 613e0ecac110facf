"""The steps of operations. Each looks before it acts, so it can run any number of times."""

"""Reading many runs, and comparing them in a table and a figure."""

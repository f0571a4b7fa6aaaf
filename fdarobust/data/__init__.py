"""Reading users' tables, curves and labels, and completing gaps."""

"""What every method shares: its options, the problem that it gets and the fit that it gives."""

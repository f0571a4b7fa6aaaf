"""What is known of a fit: computed on demand, or read from a file."""

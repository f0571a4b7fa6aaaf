"""A fitted model: how it is made, and everything that is known of it."""

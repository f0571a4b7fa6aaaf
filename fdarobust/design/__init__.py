"""The only layer that reads users' data or imports patsy."""

"""What a fit says of other rows: their values, intervals and trust."""

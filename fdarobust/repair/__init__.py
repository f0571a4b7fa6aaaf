"""Finding the damaged stretches of curves, and filling them as gaps. Arrays only."""

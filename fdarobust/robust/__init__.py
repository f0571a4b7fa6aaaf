"""The default method: the screen, the row model, the starts and the choice of curves."""

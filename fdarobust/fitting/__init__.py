"""The methods, their tuning, the screen and the refit: arrays in, arrays out."""

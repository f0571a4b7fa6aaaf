"""How sure a fit is: bands, prediction intervals, stability and extrapolation."""

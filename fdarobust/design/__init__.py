"""From a formula and data to the sample that is fitted, and new data likewise."""

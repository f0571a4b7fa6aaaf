"""Opening files of format version 1, which hold coefficients in modes but not the modes."""

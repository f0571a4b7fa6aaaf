"""From curves to columns: bases, pre-treatments and the kinds of term."""

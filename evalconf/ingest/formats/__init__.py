"""One parser for each file format. Each fills an `Outline`."""

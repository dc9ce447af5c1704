"""The inputs of an eval: cases and a collection's questions."""

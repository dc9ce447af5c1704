"""Reading traces, and sorting the notes into failure modes."""

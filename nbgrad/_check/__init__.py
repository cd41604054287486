"""The checker: it knows what was saved and what was written, by storage and not by tensor."""

"""Forward mode: tangents from the same definitions that backward uses."""

"""Scalar expressions: what ops are defined in, differentiated as, and printed from."""

"""The largest |x| that the vectorised `sin` and `cos` reduce accurately, by float width."""

TRIG_LIMIT = {32: 1e6, 64: 1e12}

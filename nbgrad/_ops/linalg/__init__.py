"""Dense linear algebra: `nbgrad.linalg`, and the older names at the top level."""

from . import (  # noqa: F401
    determinants,
    factorisations,
    indefinite,
    least_squares,
    legacy,
    norms,
    products,
    solves,
    spectra,
)

"""Every public function gives its eager values and gradients under `jit`, really compiled."""

import zlib

import pytest
from calls import CALLS, Call, check_under_jit, matches
from sampling import rotating
from test_jit import is_compiled

import nbgrad

# What docs/jit.md says stays eager: always, and when backward is called from outside.
EAGER = """argwhere *nonzero unique* init.orthogonal_ solvers.fixed_point solvers.root Tensor.apply_
    Tensor.data_ptr Tensor.item Tensor.tolist Tensor.register_* utils.data.DataLoader
    optim.LBFGS""".split()
EAGER_BACKWARD = """lu* linalg.lu* linalg.eig prod *scatter_reduce* solvers.solve_banded nn.LSTM
    utils.checkpoint.*""".split()


def cases():
    """Each call meets both places of backward and both dtypes. Its source decides their pairing."""
    for name, source in CALLS:
        for inside in (True, False):
            dtype = ("float32", "float64")[(zlib.crc32(source.encode()) + inside) % 2]
            label = f"{source[:70]}-{dtype}-backward {'inside' if inside else 'outside'}"
            yield pytest.param(name, source, inside, dtype, id=label)


@pytest.mark.parametrize("name, source, inside, dtype", rotating(cases(), 24))
def test_a_call_behaves_as_in_eager_mode(name, source, inside, dtype):
    nbgrad.set_default_dtype(getattr(nbgrad, dtype))
    function = check_under_jit(Call(source), inside)
    assert is_compiled(function) or matches(name, EAGER + EAGER_BACKWARD * (not inside))

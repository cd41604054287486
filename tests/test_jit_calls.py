"""Every public function gives its eager values and gradients under `jit`."""

import pytest
from calls import Call, check_under_jit, matches, sampled
from test_jit import is_compiled, quick_kernels  # noqa: F401

# What docs/jit.md says stays eager: always, and when backward is called from outside.
EAGER = """argwhere *nonzero unique* init.orthogonal_ solvers.fixed_point solvers.root Tensor.apply_
    Tensor.data_ptr Tensor.item Tensor.tolist Tensor.register_* utils.data.DataLoader
    optim.LBFGS""".split()
EAGER_BACKWARD = """lu* linalg.lu* linalg.eig prod *scatter_reduce* solvers.solve_banded nn.LSTM
    utils.checkpoint.*""".split()


@pytest.mark.parametrize("inside", [True, False], ids=["backward inside", "backward outside"])
@pytest.mark.parametrize("name, source", sampled(25, "index_put"))
def test_a_call_behaves_as_in_eager_mode(name, source, inside):
    function = check_under_jit(Call(source), inside)
    assert is_compiled(function) or matches(name, EAGER + EAGER_BACKWARD * (not inside))

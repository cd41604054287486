"""How many threads the CPU's kernels and BLAS use."""

from .._backend.cpu.blas import set_num_threads
from .publish import function

function(set_num_threads)

"""Random loop programs on random schedules, against plain Python and dual numbers.

`python -m tests.support.loops 1 --seed N` repeats one, and cuts it down if it fails.
"""

import itertools

import pytest

from tests.support.loops.checks import check
from tests.support.loops.hazards import GROUPS
from tests.support.loops.language import FEATURES
from tests.support.loops.mixtures import check_mixture
from tests.support.loops.samples import FOCUS, ONLY_COMPARED, check_seed, focus_of, suitable
from tests.support.loops.schedules import forced, in_lanes
from tests.support.loops.watched import watched
from tests.support.loops.whole_arrays import check_arrays
from tests.support.sampling import EXHAUSTIVE, SEED, is_sampled, rotating

pytestmark = pytest.mark.filterwarnings(f"ignore:{ONLY_COMPARED}")

# The same in every run, so that test_faults.py can rely on what they notice.
FIXED_SEEDS = range(7 * len(FOCUS))


def check_seeds(seeds, count, compiled):
    for seed, call, expected in itertools.islice(suitable(seeds, compiled=compiled), count):
        try:
            check_seed(seed, call, expected, compiled)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}:\n{call}") from error


@pytest.mark.parametrize("focus", dict.fromkeys(FOCUS))
def test_fixed_programs(focus):
    check_seeds([x for x in FIXED_SEEDS if focus_of(x) == focus], None, compiled=False)


@pytest.mark.parametrize("group", GROUPS)
def test_loops_that_nearly_allow_lanes_or_threads(group):
    for body in GROUPS[group]:
        _, call, expected = next(suitable(range(20), hazard=body))
        # Iterations are listed only outside lanes.
        schedule = in_lanes(chunks=2, copies=group == "pivot_rows")
        with watched(), forced(rarity=1) if group == "filters" else schedule:
            check(call, ["gradient"], expected)


def test_rotating_programs():
    check_seeds(itertools.count(SEED), 150 if EXHAUSTIVE else len(FOCUS), compiled=False)


@pytest.mark.parametrize("number", range(3 * len(FOCUS) if EXHAUSTIVE else 4))
def test_rotating_programs_compiled(number):
    check_seeds(itertools.count(SEED + 1000 * number), 1, compiled=True)


@pytest.mark.parametrize("seed", rotating(range(6 * len(FEATURES)), 4))
def test_mixtures_of_the_wider_language(seed):
    check_mixture(seed, compiled=False)


@pytest.mark.skipif(not is_sampled("mixtures", 3), reason="one run in three has this")
@pytest.mark.parametrize("seed", rotating(range(len(FEATURES)), 1))
def test_mixtures_compiled_and_beside_njit(seed):
    check_mixture(seed, compiled=True)


@pytest.mark.parametrize("number", range(200 if EXHAUSTIVE else 14))
def test_whole_arrays(number):
    check_arrays(SEED + number, compiled=False)


@pytest.mark.parametrize("number", range(30 if EXHAUSTIVE else 1))
def test_whole_arrays_compiled(number):
    check_arrays(SEED + 1000 + number, compiled=True, size=3)


def test_a_masked_row_is_read_before_it_is_cleared():
    """LLVM 22 moves a masked load to the `select` that uses it, past the store between them."""
    check_seeds(iter([42424725]), 1, compiled=True)


def test_threads_do_not_share_the_adjoint_of_an_array_in_a_list():
    check_arrays(123718431, compiled=False)

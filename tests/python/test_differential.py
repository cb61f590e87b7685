"""A short run of the differential test, and a check that its comparison can fail."""

import itertools
import math
import os

import pytest

torch = pytest.importorskip("torch")

from differential.arrays import Arrays  # noqa: E402
from differential.bounds import compare  # noqa: E402
from differential.dice import CASES_PER_RECIPE, Case  # noqa: E402
from differential.run import OPERATIONS, operation_of, run  # noqa: E402


@pytest.mark.parametrize("operation", OPERATIONS)
def test_random_calls(device, operation):
    recipes, cases, reach = (2, 6, 330) if device.type == "cuda" else (1, 6, 24)
    start = 1000 * CASES_PER_RECIPE * int(os.environ.get("KUKRI_TEST_SEED", "0"))
    firsts = (seed for seed in itertools.count(start, CASES_PER_RECIPE) if operation_of(seed) == operation)
    for first in itertools.islice(firsts, recipes):
        for seed in range(first, first + cases):
            run(seed, device.type, reach)


@pytest.mark.parametrize("found", [1 + 2**-9, math.nan, math.inf])
def test_a_result_past_its_bound_fails(found):
    one = torch.ones(1, dtype=torch.float64)
    compare("d", one + 2**-11, one, 2**-12, torch.float16)
    with pytest.raises(AssertionError, match="d is wrong in 1 of 1 places"):
        compare("d", one * found, one, 2**-12, torch.float16)


def test_a_write_beside_an_output_fails():
    arrays = Arrays(Case(0, "cpu", 9), [torch.float32], learns=True)
    arrays.output("out", (3, 5), torch.float32).fill_(1)
    arrays.check_untouched()
    arrays["out"].memory[0] = 0
    with pytest.raises(AssertionError, match="1 bytes in or around out changed"):
        arrays.check_untouched()

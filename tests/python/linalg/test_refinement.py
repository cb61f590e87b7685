"""refined_solve is as accurate as solve, however rows and columns are scaled."""

import numpy as np
import pytest

import kukri
from matrices import COMPLEX, REAL, general, normal

SIZE = 30
ROUNDOFF = 2.0**-53


@pytest.fixture
def solutions(device):
    """Gives refined_solve's outcome and solve's result, for NumPy arrays."""
    torch = pytest.importorskip("torch")

    def solve_both(a, b):
        a, b = torch.from_numpy(a).to(device), torch.from_numpy(b).to(device)
        refined = kukri.refined_solve(a, b)
        return refined._replace(result=refined.result.cpu().numpy()), kukri.solve(a, b).cpu().numpy()

    return solve_both


def tridiagonal(n, diagonal):
    return diagonal * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)


def assert_as_accurate(found, plain, x):
    """In each column. Both errors are sums of random roundings, so either may be a few times the other."""
    assert (abs(found - x).max(0) <= 4 * abs(plain - x).max(0) + 8 * ROUNDOFF * abs(x).max(0)).all()


def test_boundary_rows_with_a_penalty(solutions, device):
    n = 1000 if device.type == "cuda" else 120
    a = tridiagonal(n, 2)
    a[0, 0] = a[-1, -1] = 1e12
    x = np.arange(n) * np.arange(n)[::-1] / 7
    b = np.full(n, 2 / 7)
    b[0] = b[-1] = -x[1]
    refined, plain = solutions(a, b)
    assert not refined.fell_back
    assert_as_accurate(refined.result, plain, x)
    assert abs(refined.result - x).max() < 1e-12 * x.max()


@pytest.mark.parametrize("dtype", [REAL, COMPLEX])
@pytest.mark.parametrize(("row_decades", "column_decades"), [(0, 0), (12, 0), (0, 12), (140, 140)])
def test_scaled_rows_and_columns(solutions, dtype, row_decades, column_decades):
    random = np.random.default_rng(2)
    rows, columns = (10 ** random.uniform(-most, most, (SIZE, 1)) for most in (row_decades, column_decades))
    a, x = general(n=SIZE, dtype=dtype), normal(SIZE, 4, dtype=dtype) * [1, 1e-20, 1e20, 0]
    x[::3] = 0
    refined, plain = solutions(rows * a * columns.T, rows * (a @ x))
    assert not refined.fell_back
    assert_as_accurate(refined.result * columns, plain * columns, x)


def test_rows_that_meet_only_zeros_of_the_solution(solutions):
    a, x = tridiagonal(SIZE, 4.1), 2 + np.cos(np.arange(SIZE))
    x[10:20] = 0
    refined, plain = solutions(a, a @ x)
    assert not refined.fell_back
    assert_as_accurate(refined.result, plain, x)


@pytest.mark.parametrize("ratio", [0.3, 1e-3, 1e-10])
def test_each_element_of_a_decaying_solution(solutions, ratio):
    """The matrix is that for a ratio of 1, with its rows and columns scaled."""
    a = np.eye(SIZE) - ratio * np.eye(SIZE, k=-1)
    refined, _ = solutions(a, np.eye(SIZE)[0])
    np.testing.assert_allclose(refined.result, ratio ** np.arange(SIZE), rtol=4 * SIZE * ROUNDOFF)

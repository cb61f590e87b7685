"""The BLAS routines in every framework, against NumPy."""

import numpy as np
import pytest

import kukri
from frameworks import check, refused, values
from matrices import COMPLEX, REAL, K, N, adjoint, close, definite, normal, only, triangle


def test_gemv(xp):
    a, x, c = normal(2, 1, N, K), normal(3, K), normal(N)
    product = (a @ x[..., None])[..., 0]
    close(xp, kukri.gemv(xp.put(a, REAL), xp.put(x, REAL)), product)
    found = kukri.gemv(xp.put(a, REAL), xp.put(x, REAL), c=xp.put(c, REAL), alpha=2, beta=xp.put(-3, REAL))
    close(xp, found, 2 * product - 3 * c)
    close(xp, kukri.gemv(xp.put(a, REAL), xp.put(x, REAL), c=xp.poisoned(N, dtype=REAL), beta=0), product)


UPDATES = {
    "syrk": (2 + 1j, lambda alpha, a, b: alpha * a @ a.mT),
    "herk": (2.0, lambda alpha, a, b: alpha * a @ adjoint(a)),
    "syr2k": (2 + 1j, lambda alpha, a, b: alpha * (a @ b.mT + b @ a.mT)),
    "her2k": (2 + 1j, lambda alpha, a, b: alpha * a @ adjoint(b) + np.conj(alpha) * b @ adjoint(a)),
}


@pytest.mark.parametrize("routine", UPDATES)
@pytest.mark.parametrize("upper", [False, True])
def test_updates_of_a_triangle(xp, routine, upper):
    alpha, formula = UPDATES[routine]
    a, b, c = normal(2, N, K, dtype=COMPLEX), normal(N, K, dtype=COMPLEX), definite(dtype=COMPLEX)
    operands = [xp.put(x, COMPLEX) for x in ((a, b) if "2" in routine else (a,))]
    update = triangle(formula(alpha, a, b), upper)
    close(xp, getattr(kukri, routine)(*operands, upper=upper, alpha=alpha), update)
    found = getattr(kukri, routine)(*operands, upper=upper, alpha=alpha, c=xp.put(c, COMPLEX), beta=3.0)
    close(xp, found, update + 3 * triangle(c, upper) + triangle(c, not upper, strict=True))
    found = getattr(kukri, routine)(*operands, upper=upper, alpha=alpha, c=xp.put(c, COMPLEX), beta=0)
    close(xp, found, update + triangle(c, not upper, strict=True))


def test_an_update_in_place_leaves_the_other_triangle(mutable):
    a, c = normal(N, K, dtype=COMPLEX), only(definite(dtype=COMPLEX), upper=False)
    total = mutable.put(c, COMPLEX)
    assert kukri.herk(mutable.put(a, COMPLEX), c=total, beta=1.0, out=total) is total
    np.testing.assert_allclose(mutable.get(total), a @ adjoint(a) + c, rtol=1e-12, equal_nan=True)


@pytest.mark.own_kernel
def test_syrk_of_float16(xp):
    a, c = values(N, 16), values(N, N)
    given = xp.put(a, "float16")
    assert kukri.syrk(given).dtype == xp.dtype("float16")
    found = kukri.syrk(given, out_dtype=xp.dtype("float32"))
    assert found.dtype == xp.dtype("float32")
    check(xp, found, np.tril(a @ a.T))
    check(xp, kukri.syrk(given, c=xp.put(c), beta=1.0), np.tril(a @ a.T) + c)


@pytest.mark.parametrize("routine", ["symm", "hemm"])
@pytest.mark.parametrize(("upper", "left"), [(False, True), (True, False)])
def test_symmetric_products(xp, routine, upper, left):
    half = normal(N, N, dtype=COMPLEX)
    a = half + (half.T if routine == "symm" else adjoint(half))
    b, c = (normal(2, *((N, K) if left else (K, N)), dtype=COMPLEX) for _ in range(2))
    given, rhs = xp.put(only(a, upper), COMPLEX), xp.put(b, COMPLEX)
    found = getattr(kukri, routine)(given, rhs, upper=upper, left=left, alpha=1j, c=xp.put(c, COMPLEX), beta=2)
    close(xp, found, 1j * (a @ b if left else b @ a) + 2 * c)


@pytest.mark.parametrize(("upper", "left", "unit"), [(False, True, False), (True, False, True)])
def test_trmm(xp, upper, left, unit):
    a, b = normal(N, N, dtype=COMPLEX), normal(2, *((N, K) if left else (K, N)), dtype=COMPLEX)
    rhs = xp.put(b, COMPLEX)
    found = kukri.trmm(xp.put(only(a, upper, unit), COMPLEX), rhs, upper=upper, left=left, unitriangular=unit, alpha=2)
    meant = triangle(a, upper, unit) + unit * np.eye(N)
    close(xp, found, 2 * (meant @ b if left else b @ meant))
    check(xp, rhs, b)


def test_empty_sums(xp):
    a, c = xp.put(np.zeros((N, 0)), COMPLEX), definite(dtype=COMPLEX)
    close(xp, kukri.syrk(a, c=xp.put(c, COMPLEX), beta=2), c + np.tril(c))
    check(xp, kukri.gemv(xp.put(np.zeros((N, 0)), REAL), xp.put(np.zeros(0), REAL)), np.zeros(N))


def test_mistakes(xp):
    a, square = xp.put(normal(N, K), REAL), xp.put(normal(N, N), REAL)
    with refused(ValueError, "a has the shape (13, 6) and x (13,): x needs 6 elements"):
        kukri.gemv(a, square[0])
    with refused(ValueError, "a has the shape (13, 6) and b (13, 13): their matrices need the same shape"):
        kukri.syr2k(a, square)
    with refused(ValueError, "c has the shape (13, 6), which does not broadcast to (13, 13)"):
        kukri.syrk(a, c=a, beta=1)
    with refused(ValueError, "beta is 1, and there is no c"):
        kukri.syrk(a, beta=1)
    with refused(ValueError, "a has the shape (13, 6): it must be a square matrix"):
        kukri.symm(a, square)
    with refused(ValueError, "alpha"):
        kukri.herk(xp.put(normal(N, K), COMPLEX), alpha=1j)
    with refused(TypeError, "c has the dtype float32"):
        kukri.symm(square, a, c=xp.put(normal(N, K)), beta=1)
    with refused(TypeError, "alpha has the type str"):
        kukri.trmm(square, a, upper=True, alpha="2")

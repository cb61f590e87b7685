"""Calls of the factorisations and the solves.

The bounds are the textbook ones. A solve is exact for a matrix that is off by a few roundoffs times |T|, |L| |L^H| or
P |L| |U|, here called its envelope, and the factors of a factorisation multiply to such a matrix.
"""

import math

import torch

import kukri
from differential.arrays import Arrays
from differential.blas import triangle, triangular
from differential.bounds import compare, gradients, pulled_back, sum_error
from differential.formats import WIDE, rounded, widened

SOLVES = ["solve", "solve_triangular", "cholesky_solve", "lu_solve", "refined_solve"]


def _lu_envelope(a):
    permutation, low, up = torch.linalg.lu(a)
    return permutation.abs() @ low.abs() @ up.abs()


class Solver:
    def __init__(self, case):
        recipe = case.recipe
        self.case = case
        self.routine = case.notes["routine"] = recipe.pick("routine", [*SOLVES, "cholesky", "lu_factor"])
        refines = self.routine == "refined_solve"
        self.dtype = recipe.pick("dtype", WIDE[1::2] if refines else WIDE)
        self.learns = not refines and self.routine != "lu_factor" and recipe.chance("learns", 0.5)
        self.arrays = Arrays(case, [self.dtype], self.learns)
        has_precision = self.dtype == (torch.float64 if refines else torch.float32)
        self.keywords = {"precision": recipe.pick("precision", ["f32", "tf32", "f32x3"]) if has_precision else None}
        case.notes.update(keywords=self.keywords, learns=self.learns)
        self.batch, self.n = () if refines else case.batch(), case.extent("N")
        self.upper = recipe.chance("upper", 0.5)
        # A factorisation and two substitutions, each of depth n. The reference may err as much.
        self.relative = 2 * sum_error(self.dtype, None if refines else self.keywords["precision"], 3 * self.n + 4)

    def _normal(self, name, shape):
        return self.case.dice.normal(name, shape, self.dtype.is_complex)

    def _scales(self, name, shape=()):
        widest = self.case.dice.pick(f"spread of {name}", [0, 0, 3, 12])
        return 2.0 ** ((2 * self.case.dice.uniform(name, shape) - 1) * widest)

    def _near_identity(self, batch):
        """Its singular values lie between about 1/2 and 3/2."""
        return torch.eye(self.n) + self._normal("a", (*batch, self.n, self.n)) / (4 * math.sqrt(self.n + 1))

    def _target(self, shape, first):
        """Chooses where the result goes: to a new array, to `out`, or to `first` if that is given and fits."""
        target = None if self.learns else self.case.dice.pick("target", [None, "out", first])
        if target == "out":
            self.keywords["out"] = self.arrays.output("out", shape, self.dtype)
        elif target is not None and self.arrays[target].values.shape == shape:
            self.keywords["out"] = self.arrays.overwritten(target)
        else:
            target = None
        self.arrays.dirty_allocator(shape, self.dtype)
        return target

    def _incoming(self, shape):
        return self.arrays.put("incoming", self._normal("incoming", shape) * self._scales("level"), self.dtype)

    def _check_cholesky(self):
        root = self._near_identity(self.batch) * self._scales("size")
        whole = rounded(root @ root.mH, self.dtype)
        whole = (whole.tril() + whole.tril().mH) - torch.diag_embed(whole.diagonal(0, -2, -1).real)
        a = self.arrays.put("a", whole, self.dtype, unread=~triangle(self.n, self.upper))
        target = self._target(whole.shape, "a")
        result = kukri.cholesky(a.requires_grad_() if self.learns else a, upper=self.upper, **self.keywords)
        factor = self.arrays.result(result, target, self.dtype)
        low = factor.mH if self.upper else factor
        compare("the factor's other triangle", low, low.tril(), 0)
        compare("the factor's diagonal", low.diagonal(0, -2, -1), low.diagonal(0, -2, -1).abs(), 0)
        compare("the product of the factors", low @ low.mH, whole, self.relative * low.abs() @ low.abs().mT)
        if not self.learns or not whole.numel():
            return
        found = gradients(result, {"a": a}, self._incoming(whole.shape))["a"]
        leaf, incoming = whole.clone().requires_grad_(), self.arrays["incoming"].values
        expected = gradients(torch.linalg.cholesky(leaf, upper=self.upper), {"a": leaf}, incoming)["a"]
        # It has L once and its inverse twice, each with an error of up to L's condition number squared.
        singular = torch.linalg.svdvals(low)
        size = singular[..., 0] ** 3 / singular[..., -1] ** 4 * torch.linalg.matrix_norm(incoming, 2)
        compare("the gradient of a", found, expected, self.relative * size[..., None, None], self.dtype)

    def _check_lu_factor(self):
        rows, cols = self.n, self.case.dice.pick("is square", [self.n, self.case.extent("columns")])
        values = (
            self._normal("a", (*self.batch, rows, cols))
            * self._scales("rows", (rows, 1))
            * self._scales("cols", (cols,))
        )
        factors, pivots = kukri.lu_factor(self.arrays.put("a", values, self.dtype), **self.keywords)
        factors, pivots = self.arrays.result(factors, None, self.dtype), self.arrays.result(pivots, None, torch.int32)
        assert ((pivots > torch.arange(min(rows, cols))) & (pivots <= rows)).all(), "a pivot is out of range"
        if not factors.numel():
            return
        permutation, low, up = torch.lu_unpack(factors, pivots.int())
        envelope = permutation.abs() @ low.abs() @ up.abs()
        compare("the product of the factors", permutation @ low @ up, self.arrays["a"].values, self.relative * envelope)
        # Complex pivots are chosen by |re| + |im|.
        compare("L", low, torch.zeros_like(low), math.sqrt(2 if self.dtype.is_complex else 1) + self.relative)

    def _add_matrix(self, batch):
        """Returns the arguments before b, the matrix of the system as a function of `a`, and its envelope."""
        dice, n, arrays = self.case.dice, self.n, self.arrays
        values = self._near_identity(batch)
        if self.routine in ("solve_triangular", "cholesky_solve"):
            unit = self.routine == "solve_triangular" and dice.chance("unit", 0.3)
            self.keywords.update(upper=self.upper, **({"unitriangular": True} if unit else {}))
            if self.routine == "cholesky_solve":  # As in a factor, the diagonal is real.
                values = values.where(~torch.eye(n, dtype=torch.bool), values.real)
            a = arrays.put(
                "a", values * (1 if unit else self._scales("size")), self.dtype, unread=~triangle(n, self.upper, unit)
            )

            def system(a):
                half = triangular(a, self.upper, unit)
                return half if self.routine == "solve_triangular" else half.mH @ half if self.upper else half @ half.mH

            return [a], system, system(arrays["a"].values.abs())
        values = values[..., torch.randperm(n, generator=dice.generator("order")), :] * self._scales("cols", (n,))
        if self.routine == "refined_solve":
            values = values * self._scales("rows", (n, 1))
        if self.routine != "lu_solve":
            return [arrays.put("a", values, self.dtype)], lambda a: a, _lu_envelope(arrays["a"].values)
        factors, pivots = torch.linalg.lu_factor(values)
        pivots_dtype = dice.pick("dtype of pivots", [torch.int32, torch.int64])
        given = [arrays.put("a", factors, self.dtype), arrays.put("pivots", pivots.double(), pivots_dtype)]
        permutation, low, up = torch.lu_unpack(arrays["a"].values, pivots)
        adjoint = self.keywords["adjoint"] = dice.chance("adjoint", 0.5)
        turn = torch.adjoint if adjoint else lambda a: a
        return given, lambda _: turn(permutation @ low @ up), turn(permutation.abs() @ low.abs() @ up.abs())

    def _check_solve(self):
        case, arrays, n = self.case, self.arrays, self.n
        given, system, envelope = self._add_matrix(case.broadcasting("a", self.batch))
        left = self.routine in ("cholesky_solve", "refined_solve") or self.keywords.setdefault(
            "left", case.recipe.chance("left", 0.6)
        )
        k = case.extent("right-hand sides", 150)
        shape = (*case.broadcasting("b", self.batch), *((n, k) if left else (k, n)))
        # solve() takes a b of a's shape less its last axis for vectors.
        is_vector = case.recipe.chance("vector", 0.2) or shape == envelope.shape[:-1]
        b = arrays.put("b", self._normal("b", (n,) if is_vector else shape) * self._scales("size of b"), self.dtype)

        # Every system is checked as one on the left.
        def inward(b):
            return b[..., None] if is_vector else b if left else b.mT

        def outward(x):
            return x[..., 0] if is_vector else x if left else x.mT

        def matrix_of(values):
            return system(values["a"]) if left else system(values["a"]).mT

        def solution(matrix, columns):  # The batches are matched first, or columns could be taken for vectors.
            batch = torch.broadcast_shapes(matrix.shape[:-2], columns.shape[:-2])
            matrix, columns = matrix.expand(*batch, n, n), columns.expand(*batch, *columns.shape[-2:])
            # PyTorch may pivot on scaled rows. One correction makes up for that, in its gradients too.
            first = torch.linalg.solve(matrix, columns)
            return first + torch.linalg.solve(matrix, columns - matrix @ first)

        names = ["b"] if self.routine == "lu_solve" else ["a", "b"]
        leaves = {name: arrays[name].values.clone().requires_grad_() for name in "ab"}
        matrix, envelope = matrix_of(leaves), envelope if left else envelope.mT
        x, inverse = solution(matrix, inward(leaves["b"])), torch.linalg.inv(matrix.detach())
        of_x = self.relative * inverse.abs() @ envelope @ x.detach().abs()

        target = self._target(outward(x).shape, None if self.routine == "refined_solve" else "b")
        for name in names if self.learns else ():
            arrays[name].array.requires_grad_()
        arguments = [b, *given] if self.routine == "cholesky_solve" else [*given, b]
        result = getattr(kukri, self.routine)(*arguments, **self.keywords)
        if self.routine == "refined_solve":
            assert not result.fell_back, "refined_solve fell back on a well-conditioned matrix"
            result = result.result
        compare("the solution", arrays.result(result, target, self.dtype), outward(x), outward(of_x), self.dtype)
        if not self.learns:
            return

        found = gradients(result, {name: arrays[name].array for name in names}, self._incoming(result.shape))
        incoming = arrays["incoming"].values
        expected = gradients(outward(x), {name: leaves[name] for name in names}, incoming)
        # b's gradient y solves the adjoint system, and the matrix's is -y x^H.
        x, y = x.detach().abs(), (inverse.mH @ inward(incoming)).abs()
        of_y = self.relative * (inverse.abs().mT @ envelope.mT @ y + y)
        bounds = {"b": outward(of_y).sum_to_size(b.shape)}
        if "a" in names:
            outer = of_y @ x.mT + y @ of_x.mT + sum_error(self.dtype, self.keywords["precision"], x.numel()) * y @ x.mT
            bounds |= pulled_back(matrix_of, {"a": widened(leaves["a"]).abs()}, ["a"], outer.sum_to_size(matrix.shape))
        for name in names:
            compare(f"the gradient of {name}", found[name], expected[name], bounds[name], self.dtype)

    def check(self):
        {"cholesky": self._check_cholesky, "lu_factor": self._check_lu_factor}.get(self.routine, self._check_solve)()
        self.arrays.check_untouched()

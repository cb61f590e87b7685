"""What all operations share: their records, the bindings that the frameworks derive from them, and the layers."""

import inspect
import shutil
from pathlib import Path

import numpy as np
import pytest

import kukri
from check_imports import mistakes_in
from frameworks import refused
from kukri import _core
from kukri._base.op import Op
from kukri._dispatch import backend_of
from kukri._specs.routine import ROUTINE, RoutineCall
from matrices import REAL, K, N, close, normal

SOURCES = Path(__file__).parents[2] / "python"

# Exported programs store these, so they may only gain arguments that have defaults.
SCHEMAS = {
    "matmul": "(Tensor a, Tensor b, Tensor? c, Tensor? bias, Tensor? scale_a, Tensor? scale_b, Tensor? alpha_tensor, "
    "Tensor? beta_tensor, Tensor? scale_d_tensor, Tensor[] operands, str operand_names, Scalar alpha, Scalar beta, "
    "Scalar scale_d, str? activation, float? low, float? high, str? epilogue, str? precision, bool batch_invariant, "
    "int? max_sms, ScalarType? out_dtype, ScalarType? x_dtype, bool finds_amax, int[]? packing, Tensor? permutation, "
    "Tensor? offsets, Tensor? counts, Tensor? gather, Tensor? scatter, SymInt? out_rows, bool zero_unused) -> Tensor[]",
    "convolve": "(Tensor a, Tensor b, int which, SymInt[] shape, bool channels_last, SymInt[] stride, "
    "SymInt[] padding, SymInt[] padding_after, SymInt[] dilation, SymInt groups, str? precision, bool batch_invariant, "
    "int? max_sms, Tensor? bias, Tensor? c, Scalar beta, str? activation, ScalarType? out_dtype, bool keeps_x, "
    "ScalarType? bias_dtype=None) -> Tensor[]",
    "routine": "(str routine, SymInt[] shape, Tensor? a, Tensor? b, Tensor? start, Tensor? pivots, Tensor? original, "
    "Scalar alpha, Scalar beta, bool upper, bool left, bool unit, bool adjoint, bool checks, str? precision, "
    "ScalarType? out_dtype, Tensor? alpha_tensor, Tensor? beta_tensor) -> Tensor[]",
    "expand": "(Tensor data, int[] packing, ScalarType dtype) -> Tensor",
}


@pytest.mark.parametrize("name", SCHEMAS)
def test_released_schemas(name):
    torch = pytest.importorskip("torch")
    assert kukri.nn.Linear
    assert str(getattr(torch.ops.kukri, name).default._schema) == f"kukri::{name}{SCHEMAS[name]}"


@pytest.mark.parametrize(
    ("function", "rank"), [(kukri.matmul, 2), (kukri.conv1d, 3), (kukri.conv2d, 4), (kukri.conv3d, 5)]
)
def test_each_keyword_reaches_its_field(function, rank, monkeypatch):
    """These functions fill their records by position, since that is quicker."""
    x = np.zeros((1,) * rank)
    monkeypatch.setattr(backend_of(x), "run", lambda op, call: [op.call(*call)])
    parameters = inspect.signature(function).parameters.values()
    names = [each.name for each in parameters if each.kind == each.KEYWORD_ONLY and each.name != "stream"]
    given = {name: x + index for index, name in enumerate({*names, "bias"})}
    call = function(x, x, **given)
    assert {name: getattr(call, name) for name in given} == given


def test_a_record_must_have_the_fields_that_the_extension_reads():
    with refused(LookupError, "the extension's routine reads the field out_info, which its record lacks"):
        _core.Operation("routine", RoutineCall._fields[:-1])
    with refused(LookupError, "the extension has no operation absent"):
        _core.Operation("absent", ())


def symm_backward(run, call, results, grads, wanted):
    return {"b": run(ROUTINE, call._replace(b=grads[0]))[0]}


@pytest.fixture(scope="module")
def symm():
    """A new operation, with a derivative in its record. It borrows the extension's routines."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_core, "Operation", lambda name, fields: ROUTINE.native)
        patch.setattr("kukri._base.op.OPS", [])
        return Op("test_symm", RoutineCall, ROUTINE.results, symm_backward, saved=("a",))


def bound(op, array, binding):
    backend = backend_of(array)
    if op.name not in backend.bindings:
        backend.bindings[op.name] = binding(op, backend)
    return lambda a, b: backend.run(op, RoutineCall("symm", tuple(b.shape), a, b))[0]


def symmetric():
    a = normal(N, N)
    return a + a.T


@pytest.mark.parametrize("compiles", [False, True])
def test_pytorch_differentiates_a_record(device, symm, compiles):
    import torch

    from kukri._backends.torch.binding import Binding

    a, b, grad = (torch.tensor(each, device=device) for each in (symmetric(), normal(N, K), normal(N, K)))
    function = bound(symm, a, Binding)
    b.requires_grad_()
    backend_of(a).plan(symm, RoutineCall("symm", (N, K), a, b), True)
    d = (torch.compile(function, fullgraph=True, backend="aot_eager") if compiles else function)(a, b)
    torch.testing.assert_close((d, *torch.autograd.grad(d, b, grad)), (a @ b, a @ grad))


def test_jax_differentiates_a_record(jax_xp, symm):
    from kukri._backends.jax.binding import Binding

    jax, matrix, grad = jax_xp.module, symmetric(), normal(N, K)
    a, b = jax_xp.put(matrix, REAL), jax_xp.put(normal(N, K), REAL)
    function = bound(symm, a, Binding)
    gradient = jax.grad(lambda b: (function(a, b) * grad).sum())
    for run in (gradient, jax.jit(gradient)):
        close(jax_xp, run(b), matrix @ grad)


@pytest.mark.parametrize(
    ("file", "line", "message"),
    [
        ("kukri/_backends/numpy.py", "def f():\n    import kukri._dispatch", "_backends must not use _dispatch"),
        ("kukri/_base/adapter.py", "from kukri._base.op import Op", "these form a cycle"),
        ("kukri/_backends/torch/routine.py", "import kukri._backends.torch.backend", "these form a cycle"),
        ("kukri/_ops/conv.py", "from kukri._backends import numpy", "through _dispatch"),
        ("kukri/_specs/conv.py", "import torch", "only the backends and nn"),
        ("src/ops/conv/conv.cpp", '#include "python/src/ops/matmul/shapes.hpp"', "only an operation's own files"),
    ],
)
def test_a_wrong_import_is_found(tmp_path, file, line, message):
    copy = shutil.copytree(SOURCES, tmp_path / "python", ignore=shutil.ignore_patterns("__pycache__"))
    (copy / file).write_text(f"{(copy / file).read_text()}{line}\n")
    assert message in "\n".join(mistakes_in(copy))


def test_the_layers_are_kept():
    assert list(mistakes_in(SOURCES)) == []

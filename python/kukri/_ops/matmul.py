"""The matrix product."""

from typing import Any

from kukri._base.op import Activation, Array, Precision
from kukri._dispatch import backend_of, run
from kukri._packed import PackedWeights
from kukri._specs.matmul import MATMUL, MatmulCall

__all__ = ["matmul"]


def matmul(
    a: Array,
    b: Array | PackedWeights,
    *,
    c: Array | None = None,
    alpha: complex | Array = 1.0,
    beta: complex | Array | None = None,
    bias: Array | None = None,
    activation: Activation | None = None,
    scale_a: Array | None = None,
    scale_b: Array | None = None,
    out: Array | None = None,
    out_dtype: Any = None,
    precision: Precision | None = None,
    batch_invariant: bool = False,
    pre_activation: Array | None = None,
    clamp: tuple[float | None, float | None] | None = None,
    epilogue: str | None = None,
    operands: dict[str, Array] | None = None,
    amax: Array | None = None,
    scale_d: complex | Array = 1.0,
    max_sms: int | None = None,
    workspace: Array | None = None,
    stream: Any = None,
) -> Array:
    """Multiplies a by b, with the shapes of torch.matmul, and finishes the result in the same kernel:

        x = alpha * (scale_a * a) @ (scale_b * b) + beta * c + bias
        d = epilogue(clamp(activation(x))) * scale_d

    All arrays are of one kind and on one device, and may have any strides.

    Args:
        b: An array, or the result of pack_weights() if a is float16 or bfloat16. 4-bit integers also take an a of
            float8_e4m3fn or int8, to which each weight is then rounded.
        c: Broadcasts to x, and needs a beta. It is not read while that is 0, and it may be `out`.
        alpha, beta, scale_d: Numbers, or arrays of one element that the kernel reads.
        bias: Broadcasts to x.
        activation: A gated one gives f(left half of x) * right half, so d has half as many columns.
        scale_a, scale_b: float32 factors: one, one to a row of a or a column of b, or one to a block of float8.
        out: Gets d, and is returned.
        out_dtype: By default that of a. float8 gives bfloat16, and 8-bit integers int32, or float32 with scales.
        precision: The default for float32 and complex64, "f32", is as exact as SGEMM. It picks among "f32x3" on the
            tensor cores, "fma" on the CUDA cores, and sums in float64. "tf32", "f16_sums" and "fast_sums" trade the
            accuracy of float32, float16 and float8 products.
        batch_invariant: The bits of a row of d then do not depend on the other rows, or on how many there are.
        pre_activation: Gets x.
        clamp: The lowest and the highest result. Either may be None.
        epilogue: A C++ expression of `x`, `row`, `col`, `batch` and the names in `operands`.
        operands: Arrays that broadcast to d.
        amax: One float32, which is raised to the largest magnitude of d before scale_d.
        max_sms: Leaves the GPU's other SMs free.
        workspace: A 1-D array of at least matmul_workspace() bytes, in place of the framework's allocator.
        stream: A PyTorch or CuPy stream, which is the current one for this call.

    Raises:
        TypeError, ValueError: An argument is wrong. Nothing was launched.
    """
    # fmt: off
    call: tuple[Any, ...] = (a, b, c, alpha, beta, bias, activation, scale_a, scale_b, out, out_dtype, precision,
                             batch_invariant, pre_activation, clamp, epilogue, operands, amax, scale_d, max_sms,
                             workspace)
    # fmt: on
    if type(b) is PackedWeights:
        call = MatmulCall(*call)._replace(b=b.data, packing=b.packing, permutation=b.permutation)
    d: Array = (backend_of(a).run(MATMUL, call) if stream is None else run(MATMUL, call, stream))[0]
    return d

"""Packed weights, against their dequantised values. Scales are powers of two, so that sums are exact."""

import io
import pickle

import numpy as np
import pytest

import kukri
from frameworks import Jax, check, emulator, refused, torch_on, values
from matmul.test_grouped import ENDS, ROWS, by_rows

M, N, K = 19, 72, 200
random = np.random.default_rng(0)


class Quantized:
    """Unsigned integers with zero points, and the weights that they stand for."""

    def __init__(self, *stack, bits=4, group=128, act_order=False):
        groups = -(-K // group)
        self.bits = bits
        self.q = random.integers(0, 2**bits, (*stack, K, N))
        self.zeros = random.integers(0, 2**bits, (*stack, groups, N))
        self.scales = 2.0 ** random.integers(-3, 1, (*stack, groups, N))
        self.g_idx = (random.permutation(K) if act_order else np.arange(K)) // group
        self.weights = (self.q - self.zeros[..., self.g_idx, :]) * self.scales[..., self.g_idx, :]

    def packed(self, xp, **settings):
        integers = xp.put(self.q, "uint8"), xp.put(self.scales, "float16"), xp.put(self.zeros, "int64")
        return kukri.pack_weights(*integers, bits=self.bits, **settings)

    def words(self, integers, order=None):
        """Each int32 holds a run of a row."""
        runs = integers.reshape(*integers.shape[:-1], -1, 32 // self.bits)
        runs = runs if order is None else runs[..., order]
        return (runs << self.bits * np.arange(runs.shape[-1])).sum(-1).astype(np.uint32).view(np.int32)

    def gptq(self, xp, source="gptq"):
        qweight = self.words(self.q.swapaxes(-1, -2)).swapaxes(-1, -2)
        # The classic writer takes 1 from all the fields in one subtraction on the word.
        qzeros = self.words(self.zeros) - self.words(np.ones_like(self.zeros)) * (source == "gptq")
        tensors = xp.put(qweight, "int32"), xp.put(self.scales, "float16"), xp.put(qzeros, "int32")
        g_idx = xp.put(np.broadcast_to(self.g_idx, self.q.shape[:-1]), "int32")
        return kukri.pack_weights(*tensors, bits=self.bits, source=source, g_idx=g_idx)

    def awq(self, xp):
        qweight, qzeros = (xp.put(self.words(each, [0, 2, 4, 6, 1, 3, 5, 7]), "int32") for each in (self.q, self.zeros))
        return kukri.pack_weights(qweight, xp.put(self.scales, "float16"), qzeros, source="awq")


def check_product(xp, packed, weights, batch=(), dtype="float16"):
    a = values(*batch, M, K)
    check(xp, kukri.matmul(xp.put(a, dtype), packed, out_dtype=xp.dtype("float32")), a @ weights)


def test_plain_integers(xp):
    matrix = Quantized()
    packed = matrix.packed(xp)
    assert (packed.shape, packed.bits, packed.version) == ((K, N), 4, 1)
    assert isinstance(packed.data, xp.array_type)
    check_product(xp, packed, matrix.weights)


@pytest.mark.parametrize("source", ["gptq", "gptq_v2"])
def test_gptq(xp, source):
    matrix = Quantized(act_order=True)
    check_product(xp, matrix.gptq(xp, source), matrix.weights)


def test_gptq_zero_points_at_both_ends(xp):
    matrix = Quantized()
    matrix.zeros[:, :16] = [0, 0, 15, 0, 8, 15, 15, 0] + [0] * 8
    check_product(xp, matrix.gptq(xp), (matrix.q - matrix.zeros[matrix.g_idx]) * matrix.scales[matrix.g_idx])


def test_wide_integers_keep_their_values(xp):
    matrix = Quantized()
    q, scales = xp.put(matrix.q, "uint8"), xp.put(matrix.scales)
    with refused(ValueError, "zero_points has 4294967298: it must fit in 32 bits"):
        kukri.pack_weights(q, scales, xp.put(np.full_like(matrix.zeros, 2**32 + 2), "int64"))
    qweight, qzeros = matrix.words(matrix.q.T).T, matrix.words(matrix.zeros).view(np.uint32).astype(np.int64)
    packed = kukri.pack_weights(xp.put(qweight, "int32"), scales, xp.put(qzeros, "int64"), source="gptq_v2")
    check_product(xp, packed, matrix.weights)


@pytest.mark.parametrize(("scale", "rounded"), [(1e-7, "1.19209e-07"), (2e-8, "0"), (1e6, "inf")])
def test_a_scale_that_float16_would_spoil_is_refused(xp, scale, rounded):
    message = f"scales has {scale:g} at (1, 5) of matrix 0, which is outside the normal range of f16 and would become"
    scales = np.ones((2, N))
    scales[1, 5] = scale
    with refused(ValueError, f"{message} {rounded}: for an A of bf16"):
        kukri.pack_weights(xp.put(np.ones((K, N)), "int8"), xp.put(scales))


@pytest.mark.parametrize(("scale", "dtype"), [(1e-7, "bfloat16"), (1e6, "bfloat16"), (16384, "float16")])
def test_weights_beyond_float16_need_bfloat16(xp, scale, dtype):
    scales, a = xp.put(np.full((2, N), scale), dtype), values(M, K)
    packed = kukri.pack_weights(xp.put(np.full((K, N), -4), "int8"), scales)
    state, stored = packed.state_dict(), xp.get(scales)[0, 0]
    assert tuple(state["format"].shape) == (8,)
    for weights in (packed, kukri.PackedWeights.from_state_dict(state), pickle.loads(pickle.dumps(packed))):
        with refused(ValueError, f"A is f16, and the packed weights have a scale of {stored:.3g}"):
            kukri.matmul(xp.put(a, "float16"), weights)
    check_product(xp, packed, np.full((K, N), -4 * stored), dtype="bfloat16")


def test_awq(xp):
    matrix = Quantized()
    check_product(xp, matrix.awq(xp), matrix.weights)


@pytest.mark.own_kernel
@pytest.mark.parametrize(("bits", "group"), [(4, 32), (8, 64)])
def test_other_formats(xp, bits, group):
    matrix = Quantized(bits=bits, group=group)
    check_product(xp, matrix.packed(xp, group_size=group), matrix.weights)


@pytest.mark.own_kernel
def test_signed_integers_with_one_scale_to_a_column(xp):
    q, scales = random.integers(-128, 128, (N, K)), 2.0 ** random.integers(20, 23, N)
    integers = xp.permuted(xp.put(q, "int8"), 1, 0)
    packed = kukri.pack_weights(integers, xp.put(scales), bits=8, group_size=None, scale_dtype=xp.dtype("bfloat16"))
    check_product(xp, packed, q.T * scales, dtype="bfloat16")


@pytest.mark.own_kernel
@pytest.mark.parametrize(("stack", "batch"), [((), (2, 3)), ((2,), (2,)), ((2,), (3, 1))], ids=str)
def test_batches(xp, stack, batch):
    matrix = Quantized(*stack)
    check_product(xp, matrix.packed(xp), matrix.weights, batch)


@pytest.mark.own_kernel
def test_experts(xp):
    experts, a, bias = Quantized(len(ENDS), act_order=True), values(ROWS, K), values(len(ENDS), N)
    settings = {"bias": xp.put(bias), "out_dtype": xp.dtype("float32")}
    found = kukri.grouped_matmul(xp.put(a, "float16"), experts.gptq(xp), xp.put(ENDS, "int32"), **settings)
    check(xp, found, by_rows(a, experts.weights, ENDS) + np.repeat(bias, np.diff([0, *ENDS]), 0))


@pytest.mark.parametrize(
    ("dtype", "precision"),
    [("float8_e4m3fn", "fast_sums"), pytest.param("int8", "full", marks=pytest.mark.own_kernel)],
)
@pytest.mark.parametrize("ends", [None, pytest.param(ENDS, marks=pytest.mark.own_kernel)], ids=["dense", "experts"])
def test_activations_of_8_bits(xp, dtype, precision, ends):
    matrix, a = Quantized(*([len(ends)] if ends else [])), values(ROWS, K)
    matrix.scales, matrix.weights = 8 * matrix.scales, 8 * matrix.weights  # Both types hold these weights.
    of_rows, of_columns = 2.0 ** values(ROWS, 1), 2.0 ** values(1, N)
    operands = xp.put(a, dtype), matrix.packed(xp)
    settings = {"scale_a": xp.put(of_rows), "scale_b": xp.put(of_columns), "precision": precision}
    settings["out_dtype"] = xp.dtype("float32")
    if ends:
        found = kukri.grouped_matmul(*operands, xp.put(ends, "int32"), **settings)
    else:
        found = kukri.matmul(*operands, **settings)
    check(xp, found, (by_rows(a, matrix.weights, ends) if ends else a @ matrix.weights) * of_rows * of_columns)


def test_state_dict(xp):
    matrix = Quantized(act_order=True)
    state = matrix.gptq(xp).state_dict("up.")
    assert sorted(state) == ["up.data", "up.format", "up.permutation"]
    check_product(xp, kukri.PackedWeights.from_state_dict(state, "up."), matrix.weights)
    with refused(ValueError, "of format version 3: this kukri reads version 1"):
        kukri.PackedWeights.from_state_dict(state | {"up.format": xp.put([3, 0], "int32")}, "up.")
    del state["up.permutation"]
    with refused(ValueError, "up.permutation is missing"):
        kukri.PackedWeights.from_state_dict(state, "up.")


def test_a_state_dict_that_no_packing_gives_is_refused(xp):
    state = Quantized(act_order=True).gptq(xp).state_dict("up.")

    def changed(name, at, value):
        array = xp.get(state["up." + name])
        array[at] = value
        return {"up." + name: xp.put(array, "uint8" if name == "data" else "int32")}

    for change, message in [
        (changed("permutation", 3, K), "in up.*: permutation[3] is 200: it must hold each of 0 to 199 once"),
        (changed("permutation", 3, -1), "permutation[3] is -1"),
        (changed("permutation", slice(2), 5), "permutation[1] is 5"),
        ({"up.permutation": state["up.permutation"][1:]}, "it must be a contiguous vector of 200 int32"),
        ({"up.permutation": xp.put(np.arange(K) + 2**32, "int64")}, "int64"),
        (changed("format", 7, 0), "up.permutation is given, and up.format says that the weights have none"),
        (changed("format", 6, 2), "of which the last three are 0 or 1"),
        (changed("format", 3, 8), "the packed weights' data is uint8 with the shape"),
        (changed("format", 2, N - 1), "at (0, 71) of matrix 0: that is outside the matrix"),
        (changed("data", 4097, 0x7C), "a scale of inf at (0, 0) of matrix 0"),
        (changed("data", 4224, 17), "a zero point of 17 at (0, 0) of matrix 0"),
    ]:
        with refused((ValueError, TypeError), message):
            kukri.PackedWeights.from_state_dict(state | change, "up.")


def test_a_spoilt_permutation_is_refused_on_loading_and_otherwise_gives_nan(device):
    xp, matrix = torch_on(device.type), Quantized(act_order=True)
    layer = kukri.nn.PackedLinear(matrix.gptq(xp))
    layer.permutation[3] = K
    with refused(ValueError, "permutation[3] is 200"):
        kukri.nn.PackedLinear(matrix.gptq(xp)).load_state_dict(layer.state_dict())
    for pickled in (layer.weights, layer):
        with refused(ValueError, "permutation[3] is 200"):
            pickle.loads(pickle.dumps(pickled))
    a = xp.put(values(M, K), "float16").requires_grad_()
    product = layer(a, out_dtype=xp.module.float32)
    assert product.isnan().all()
    product.sum().backward()
    assert a.grad.isnan().any(dim=1).all()


def test_pickles_whose_values_cannot_be_read_yet():
    xp, file = torch_on("cpu"), io.BytesIO()
    torch, packed = xp.module, Quantized(act_order=True).gptq(xp)
    torch.save(packed, file, _use_new_zipfile_serialization=False)
    assert torch.equal(torch.load(io.BytesIO(file.getvalue()), weights_only=True).data, packed.data)
    assert through_torch_save(packed.to("meta")).shape == (K, N)


def test_an_argument_of_jit():
    xp, matrix, a = Jax(), Quantized(), values(M, K)
    run = xp.module.jit(lambda a, b: kukri.matmul(a, b, out_dtype="float32"))
    with emulator():
        check(xp, run(xp.put(a, "float16"), matrix.packed(xp)), a @ matrix.weights)


def test_mistakes(xp):
    matrix = Quantized()
    packed, a = matrix.packed(xp), xp.put(values(M, K), "float16")
    q, scales = xp.put(matrix.q, "uint8"), xp.put(matrix.scales)
    with refused(TypeError, "a has the dtype float32: packed weights need float16 or bfloat16"):
        kukri.matmul(xp.put(values(M, K)), packed)
    with refused(ValueError, "a has the shape (19, 199) and b (200, 72)"):
        kukri.matmul(a[:, 1:], packed)
    with refused(ValueError, "the packed weights' data is uint8 with the shape"):
        kukri.matmul(a, kukri.PackedWeights(packed.data[:-16], None, packed.packing))
    with refused(ValueError, "of format version 9"):
        kukri.matmul(a, kukri.PackedWeights(packed.data, None, (9, *packed.packing[1:])))
    with refused(ValueError, "in groups of 64 need 4 x 72"):
        kukri.pack_weights(q, scales, group_size=64)
    with refused(ValueError, "with 4 bits it must be from 0 to 15"):
        kukri.pack_weights(q + 1, scales)
    with refused(TypeError, "values has the dtype int32: with source='integers' it must be int8 or uint8"):
        kukri.pack_weights(xp.put(matrix.q, "int32"), scales)
    with refused(ValueError, "source is 'marlin'"):
        kukri.pack_weights(q, scales, source="marlin")
    with refused(TypeError, "scales has the type float"):
        kukri.pack_weights(q, 0.5)


def through_torch_save(state):
    torch, file = pytest.importorskip("torch"), io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def through_safetensors(state):
    safetensors = pytest.importorskip("safetensors.torch")
    return safetensors.load(safetensors.save(state))


@pytest.mark.parametrize("store", [through_torch_save, through_safetensors])
def test_a_layer_loads_weights_of_another_format(device, store):
    xp, matrix = torch_on(device.type), Quantized(act_order=True)
    state = store(xp.module.nn.Sequential(kukri.nn.PackedLinear(matrix.gptq(xp))).state_dict())
    model = xp.module.nn.Sequential(kukri.nn.PackedLinear(Quantized(bits=8).packed(torch_on("cpu"))))
    model.to(device, xp.module.bfloat16).load_state_dict(state)
    check_product(xp, model[0].weights, matrix.weights)
    with refused(ValueError, "0.data holds weights of (200, 72): this layer has (2, 200, 72)"):
        xp.module.nn.Sequential(kukri.nn.PackedLinear(Quantized(2).packed(xp))).load_state_dict(state)


def test_shards_may_cut_a_group(device):
    xp, q, scales = torch_on(device.type), values(384, 9), values(3, 9, low=1)
    weights = q * np.repeat(scales, 128, 0)
    for first, last in ((0, 192), (160, 384)):
        shard = kukri.pack_weights(xp.put(q[first:last], "int8"), xp.put(scales, "float16"), first_row=first)
        check(xp, kukri.nn.PackedLinear(shard).dequantized(xp.module.float32), weights[first:last])
    with refused(ValueError, "first_row is 100"):
        kukri.pack_weights(xp.put(q[100:], "int8"), xp.put(scales, "float16"), first_row=100)


def test_torch_save_and_to(device):
    matrix = Quantized(act_order=True)
    check_product(torch_on(device.type), through_torch_save(matrix.gptq(torch_on("cpu"))).to(device), matrix.weights)


def test_compiled_and_under_autocast(device):
    xp, matrix, a = torch_on(device.type), Quantized(act_order=True), values(M, K)
    torch, layer = xp.module, kukri.nn.PackedLinear(matrix.gptq(xp))
    for run in (layer, torch.compile(layer, fullgraph=True, backend="aot_eager")):
        with torch.autocast(device.type, torch.float16):
            check(xp, run(xp.put(a), out_dtype=torch.float32), a @ matrix.weights)


@pytest.mark.own_kernel
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("stack", [(), (len(ENDS),)], ids=str)
def test_gradients(device, stack, compiled):
    xp, matrix, of_d = torch_on(device.type), Quantized(*stack, act_order=True), values(ROWS, N)
    layer = kukri.nn.PackedLinear(matrix.gptq(xp), xp.put(values(N)))
    run = xp.module.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer
    a = xp.put(values(ROWS, K), "float16").requires_grad_()
    run(a, **({"offsets": xp.put(ENDS, "int32")} if stack else {})).backward(xp.put(of_d, "float16"))
    transposed = matrix.weights.swapaxes(-1, -2)
    check(xp, a.grad, by_rows(of_d, transposed, ENDS) if stack else of_d @ transposed, 1e-3)
    check(xp, layer.bias.grad, of_d.sum(0))

"""Transposed convolutions, against torch.nn.functional in double precision."""

import copy
import random

import pytest

import kukri
from frameworks import check, refused, values

from .test_conv_torch import ACTIVATIONS, compare, last

torch = pytest.importorskip("torch")


def ours(input, weight, **settings):
    return getattr(kukri, f"conv_transpose{weight.ndim - 2}d")(input, weight, **settings)


def theirs(input, weight, activation=None, **settings):
    function = getattr(torch.nn.functional, f"conv_transpose{weight.dim() - 2}d")
    return ACTIVATIONS[activation](function(input, weight, **settings))


def drawn(seed):
    dice, dimensions = random.Random(seed), 1 + seed % 3

    def each(low, high):
        return [dice.randint(low, high) for _ in range(dimensions)]

    stride, dilation, groups = each(1, 3), each(1, 3), dice.choice([1, 1, 2, 8])
    added = [dice.randrange(max(pair)) for pair in zip(stride, dilation, strict=True)]
    shapes = {"input": (2, 8, *each(3, 5)), "weight": (8, 8 // groups, *each(1, 3)), "bias": (8,)}
    return shapes, {
        "stride": stride,
        "padding": each(0, 1),
        "output_padding": added,
        "groups": groups,
        "dilation": dilation,
    }


@pytest.mark.parametrize("seed", range(12))
def test_results_and_gradients(device, seed):
    shapes, settings = drawn(seed)
    compare(device, shapes, function=ours, formula=theirs, arrange={"input": last} if seed % 2 else None, **settings)


def test_output_padding_that_no_input_reaches(xp):
    x, w, bias = values(8, 1), values(8, 8, 2), values(8)
    settings = {"dilation": 4, "output_padding": 3}
    wanted = theirs(torch.tensor(x), torch.tensor(w), bias=torch.tensor(bias), **settings)
    check(xp, ours(xp.put(x), xp.put(w), bias=xp.put(bias), **settings), wanted.numpy())


def test_padding_in_pairs(xp):
    x, w = values(2, 8, 5), values(8, 8, 4)
    wanted = theirs(torch.tensor(x), torch.tensor(w), stride=2)[..., :-2]
    check(xp, ours(xp.put(x), xp.put(w), stride=2, padding=[(0, 2)]), wanted.numpy())


def test_an_activation_under_the_compiler_and_second_derivatives(device):
    shapes, settings = {"input": (2, 8, 4, 3), "weight": (8, 8, 4, 4), "bias": (8,)}, {"stride": 2, "padding": 1}
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    compare(device, shapes, function=compiled, formula=theirs, activation="silu", **settings)
    del shapes["bias"]
    compare(device, shapes, function=ours, formula=theirs, twice=True, **settings)


def test_layers(device):
    plain = torch.nn.ConvTranspose2d(8, 8, 3, 2, 1, device=device)
    replaced = kukri.nn.replace_conv(copy.deepcopy(plain), precision="f32")
    assert isinstance(replaced, kukri.nn.ConvTranspose2d)
    x = torch.randn(2, 8, 4, 4, device=device)
    for size in (None, (8, 7)):
        torch.testing.assert_close(replaced(x, size), copy.deepcopy(plain).double()(x.double(), size).float())
    assert kukri.nn.ConvTranspose1d(8, 8, 2, device=device, activation="relu", precision="f32")(x[0, :, 0]).min() == 0


def test_a_prepared_call_compiles_nothing(device):
    x, w = (torch.randn(shape, device=device).half().requires_grad_() for shape in ((2, 16, 9), (16, 8, 4)))
    assert kukri.prepare_conv_transpose(x, w, stride=2) == kukri.conv_transpose_workspace(x, w, stride=2)
    kukri.forbid_compiling(True)
    try:
        y = ours(x, w, stride=2)
        y.backward(torch.ones_like(y))
    finally:
        kukri.forbid_compiling(False)


def test_mistakes(xp):
    x, w = xp.put(values(2, 8, 5)), xp.put(values(8, 4, 3))
    for kind, message, weight, settings in (
        (ValueError, "the input needs 4 channels", w[:4], {}),
        (ValueError, "groups=3 must divide", w, {"groups": 3}),
        (ValueError, "less than the stride or the dilation", w, {"output_padding": 1}),
        (ValueError, "need a pixel, and that has -1", w, {"padding": 4}),
        (TypeError, "takes numbers", w, {"padding": "same"}),
        (TypeError, "no keyword 'keeps_x'", w, {"keeps_x": True}),
        (TypeError, "input has the dtype float32 and weight float16", xp.put(values(8, 4, 3), "float16"), {}),
    ):
        with refused(kind, message):
            ours(x, weight, **settings)

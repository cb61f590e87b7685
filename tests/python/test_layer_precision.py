"""kukri.nn's layers and PyTorch's TF32 switches."""

import pytest

import kukri

torch = pytest.importorskip("torch")
backends = torch.backends

FINE = 1 + 2**-12  # TF32 rounds it to 1.


@pytest.fixture(autouse=True)
def _default_switches():
    """Others' tests may use the older switches, which refuse to be read while the newer ones disagree with them."""
    owners = (backends.cuda.matmul, backends.mkldnn.matmul)
    before = [owner.fp32_precision for owner in owners]
    yield
    torch.set_float32_matmul_precision("highest")
    backends.cudnn.allow_tf32 = True
    for owner, value in zip(owners, before, strict=True):
        owner.fp32_precision = value


def make(kind, device, **settings):
    """A layer that takes the mean of its input times FINE, and an input of ones."""
    if kind == "linear":
        layer, shape = kukri.nn.replace_linear(torch.nn.Linear(16, 16, bias=False), **settings), (16, 16)
    else:
        layer, shape = kukri.nn.replace_conv(torch.nn.Conv2d(16, 16, 1, bias=False), **settings), (1, 16, 4, 4)
    torch.nn.init.constant_(layer.weight, FINE / 16)
    return layer.to(device).requires_grad_(False), torch.ones(shape, device=device, requires_grad=True)


def uses_tf32(result):
    (value,) = result.unique().tolist()
    assert value in (1, FINE)
    return value == 1


def switch(kind, api, allowed):
    if api == "new":
        (backends.cuda.matmul if kind == "linear" else backends.cudnn.conv).fp32_precision = (
            "tf32" if allowed else "ieee"
        )
    elif kind == "linear":
        torch.set_float32_matmul_precision("high" if allowed else "highest")
    else:
        backends.cudnn.allow_tf32 = allowed


@pytest.mark.parametrize("kind", ["linear", "conv"])
def test_pytorchs_defaults(device, kind):
    layer, x = make(kind, device)
    assert uses_tf32(layer(x)) == (kind == "conv")


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("api", ["old", "new"])
@pytest.mark.parametrize("kind", ["linear", "conv"])
def test_each_pass_follows_the_switch(device, kind, api, compiled):
    torch.compiler.reset()
    layer, x = make(kind, device)
    if compiled and kind == "conv":  # With channels first it would be PyTorch's.
        x = x.contiguous(memory_format=torch.channels_last)
    run = torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer
    for allowed in (True, False):
        switch(kind, api, allowed)
        y = run(x)
        assert uses_tf32(y) == allowed
        switch(kind, api, not allowed)
        assert uses_tf32(*torch.autograd.grad(y, x, torch.ones_like(y))) != allowed


@pytest.mark.parametrize("precision", ["f32", "tf32"])
@pytest.mark.parametrize("kind", ["linear", "conv"])
def test_a_layers_own_precision_wins(device, kind, precision):
    layer, x = make(kind, device, precision=precision)
    switch(kind, "old", precision == "f32")
    assert uses_tf32(layer(x)) == (precision == "tf32")


def test_the_functions_ignore_the_switches(device):
    for kind in ("linear", "conv"):
        switch(kind, "old", True)
        layer, x = make(kind, device)
        assert not uses_tf32(kukri.matmul(x, layer.weight.t()) if kind == "linear" else kukri.conv2d(x, layer.weight))


@pytest.mark.parametrize("precision", [None, "tf32", "f32x3", "f16_sums"])
@pytest.mark.parametrize("kind", ["linear", "conv"])
def test_a_layer_works_in_another_dtype(device, kind, precision):
    layer, x = make(kind, device, precision=precision)
    switch(kind, "old", True)
    ones = torch.ones_like(x, dtype=torch.bfloat16)
    with torch.autocast(device.type, torch.bfloat16):
        torch.testing.assert_close(layer(x), ones)
    torch.testing.assert_close(layer.bfloat16()(ones), ones)
    assert layer.precision == precision


def test_an_unknown_precision_is_refused(device):
    with pytest.raises(ValueError, match="precision is 'high'"):
        make("linear", device, precision="high")
    with pytest.raises(ValueError, match="precision is 'high'"):
        kukri.nn.Linear(16, 16, precision="high")

"""kukri's functions under torch.func and forward mode, beside PyTorch's own."""

import pytest

import kukri

torch = pytest.importorskip("torch")
F, func = torch.nn.functional, torch.func


def positive(a):
    return a @ a.mT + torch.eye(a.shape[-1], device=a.device)


# Each has kukri's function, PyTorch's, and the shapes of their arguments.
CASES = {
    "matmul": (kukri.matmul, torch.matmul, [(2, 5, 7), (7, 6)]),
    "vector": (kukri.matmul, torch.matmul, [(7,), (2, 7, 6)]),
    "formula": (
        lambda a, b, c, s: kukri.matmul(a, b, c=c, beta=s, activation="silu", scale_d=s),
        lambda a, b, c, s: F.silu(a @ b + s * c) * s,
        [(5, 7), (7, 6), (5, 6), ()],
    ),
    "conv": (
        lambda x, w, bias: kukri.conv1d(x, w, bias, 2, activation="silu"),
        lambda x, w, bias: F.silu(F.conv1d(x, w, bias, 2)),
        [(2, 4, 9), (8, 4, 3), (8,)],
    ),
    "solve": (lambda a, b: kukri.solve(positive(a), b), lambda a, b: positive(a).inverse() @ b, [(4, 4), (4, 3)]),
}


def total(function):
    return lambda *arguments: function(*arguments).sin().sum()


def dual(function, arguments):
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(*(forward_ad.make_dual(each, each.cos()) for each in arguments))).tangent


def stacked(arguments, count):
    """The first few get a mapped axis, which is their last."""
    mapped = [torch.stack([each, each.cos()], -1) for each in arguments[:count]]
    return (-1,) * count + (None,) * (len(arguments) - count), (*mapped, *arguments[count:])


def mapped(function, arguments, count):
    axes, arguments = stacked(arguments, count)
    return func.vmap(function, axes)(*arguments)


def everything(arguments):
    return tuple(range(len(arguments)))


TRANSFORMS = {
    "grad": lambda f, x: func.grad(total(f), everything(x))(*x),
    "jvp": lambda f, x: func.jvp(f, x, tuple(each.cos() for each in x)),
    "dual": dual,
    "vmap of one": lambda f, x: mapped(f, x, 1),
    "vmap of all": lambda f, x: mapped(f, x, len(x)),
    "vmap of grad": lambda f, x: mapped(func.grad(total(f), everything(x)), x, 1),
    "grad of vmap": lambda f, x: func.grad(lambda *y: mapped(total(f), y, 1).sum(), everything(x))(*x),
    "jvp of grad": lambda f, x: func.jvp(func.grad(total(f), everything(x)), x, x)[1],
    "grad of jvp": lambda f, x: func.grad(lambda *y: func.jvp(total(f), y, x)[1], everything(x))(*x),
    "jacfwd": lambda f, x: func.jacfwd(total(f))(*x),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("case", CASES)
def test_it_matches_pytorch(device, case, transform):
    ours, theirs, shapes = CASES[case]
    arguments = tuple(torch.randn(shape, device=device) / 2 for shape in shapes)
    found = TRANSFORMS[transform](ours, arguments)
    expected = TRANSFORMS[transform](theirs, tuple(each.cpu().double() for each in arguments))
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3, check_dtype=False, check_device=False)


def test_gradients_of_attention_for_each_sample(device):
    q = torch.randn(3, 1, 2, 9, 32, device=device).half()
    found, expected = (
        func.vmap(func.grad(lambda q, attend=attend: attend(q, q, q).float().square().sum()))(each)
        for attend, each in ((kukri.attention, q), (lambda q, k, v: (q @ k.mT / 32**0.5).softmax(-1) @ v, q.float()))
    )
    assert (found - expected).norm() < 1e-2 * expected.norm()


def test_what_has_no_rule_is_refused(device):
    a, q = torch.ones(4, 4, device=device), torch.ones(1, 2, 9, 32, device=device).half()
    with pytest.raises(NotImplementedError, match="jvp of a jvp"):
        func.jacfwd(func.jacfwd(lambda x: kukri.matmul(x, x).sum()))(a)
    with pytest.raises(NotImplementedError, match="no derivative"):
        func.jvp(func.grad(lambda q: kukri.attention(q, q, q).float().sum()), (q,), (q,))


@pytest.mark.parametrize("function", [kukri.matmul, lambda a, b: kukri.rms_norm(a, b[:, 0], residual=a)[0]])
def test_a_batch_of_gradients(device, function):
    a, b = (torch.randn(shape, device=device, requires_grad=True) for shape in ((3, 4), (4, 4)))
    found, expected = (torch.autograd.functional.jacobian(function, (a, b), vectorize=each) for each in (True, False))
    torch.testing.assert_close(found, expected)

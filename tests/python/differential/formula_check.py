"""Runs a Formula, and checks its results and its gradients."""

import math

import torch

from differential.bounds import compare, gradients, pulled_back, sum_error
from differential.formats import DIFFERENTIABLE, limits, roundoff, sum_dtype, underflow, widened, widest_level
from differential.formula import EPILOGUES

# Of each term on its way into x: its conversion, the scales and their conversions, alpha, and two additions.
FORWARD_ROUNDINGS = 8
# Of a gradient, in the result's dtype: scale_d, the activation's two factors, the two scales, and a cast or a factor.
BACKWARD_ROUNDINGS = 6


def _magnitudes(values):
    return {name: value.abs().double() for name, value in values.items()}


def _roundoff(formula):
    """Of one step of the formula. A complex product has three."""
    return 0 if formula.is_exact else roundoff(sum_dtype(formula.dtype)) * (3 if formula.dtype.is_complex else 1)


def _error_of_x(formula):
    magnitudes = _magnitudes(formula.values)
    error = FORWARD_ROUNDINGS * _roundoff(formula) * formula.sum(magnitudes)
    if formula.dtype.is_floating_point or formula.dtype.is_complex:
        relative = sum_error(formula.dtype, formula.precision, formula.depth)
        error = error + relative * magnitudes["alpha"] * formula.multiply(magnitudes)
    if formula.precision == "f16_sums":  # Each partial sum may underflow too.
        ones = {name: torch.ones_like(magnitudes[name]) for name in ("a", "b")}
        error = error + underflow(torch.float16) * magnitudes["alpha"] * formula.multiply({**magnitudes, **ones})
    return error


def _before_scale_d(formula, x, of_x):
    y, error = formula.finish(x), formula.finish.error(x, of_x, _roundoff(formula))
    if "epilogue" not in formula.keywords:
        return y, error
    expression = EPILOGUES[formula.keywords["epilogue"]]
    known = {name: formula.values[name] for name in ("gain", "old")}
    if y.dim() > 1:
        known.update(row=torch.arange(y.shape[-2])[:, None], col=torch.arange(y.shape[-1]))
    size, larger = (expression(y.abs() + extra, **_magnitudes(known)) for extra in (0, error))
    return expression(y, **known), larger - size + 4 * _roundoff(formula) * larger


def _check_amax(formula, y, error):
    """A row that is scattered to nowhere may count or not."""
    first = formula.arrays["amax"].values
    low = torch.cat([first, formula.deliver(y.abs() - error).flatten()]).max()
    high = torch.cat([first, (y.abs() + error).where(formula.used(), 0).flatten()]).max()
    compare("amax", formula.arrays["amax"].read()[0], (low + high) / 2, (high - low) / 2, torch.float32)


def _kept_error(formula, x):
    """The backward pass may keep x to the precision of the result, or of pre_activation."""
    dtypes = [formula.out_dtype]
    error = underflow(formula.out_dtype) / formula.values["scale_d"].abs().clamp(min=1)
    if "pre_activation" in formula.arrays:
        dtypes.append(formula.arrays["pre_activation"].view.dtype)
    return error + max(map(roundoff, dtypes)) * x.abs()


def _gradient_bounds(formula, names, x, of_x, incoming):
    """`incoming` has d's shape."""
    values, magnitudes = formula.values, _magnitudes(formula.values)
    step = roundoff(formula.out_dtype) * (3 if formula.dtype.is_complex else 1)
    of_x = of_x + _kept_error(formula, x)
    leaf = x.clone().requires_grad_()
    size = gradients(formula.finish(leaf) * values["scale_d"], {"x": leaf}, incoming)["x"].abs()
    error = formula.finish.gradient_error(x, of_x, incoming.abs() * magnitudes["scale_d"], step)
    bounds = {}
    for name in names:
        dtype, is_operand = formula.arrays[name].view.dtype, name in ("a", "b")
        depth = x.numel() if not is_operand else math.ceil(4 * x.numel() * formula.depth / max(values[name].numel(), 1))
        relative = BACKWARD_ROUNDINGS * max(step, roundoff(dtype))
        relative += sum_error(formula.dtype, formula.precision, depth + formula.depth)
        if name == "scale_d":
            of_y = formula.finish.error(x, of_x, step) + relative * formula.finish(x).abs()
            bounds[name] = (incoming.abs() * of_y).sum()
            continue
        weights = error + relative * (size + error)
        if torch.float16 in (formula.dtype, formula.out_dtype) and x.numel():
            # In f16 the elements of one gradient share an exponent range, whatever common factor is taken out.
            weights = weights + 2**-22 * (size + error).max()
        bounds[name] = pulled_back(formula.sum, magnitudes, [name], weights)[name]
        # Each matrix of a batch may round its share of a broadcast operand's gradient.
        bounds[name] = bounds[name] + underflow(dtype) * math.prod(x.shape[:-2])
    return bounds


def _check_gradients(formula, names, result, x, of_x):
    case, arrays = formula.case, formula.arrays
    level = formula.draw_level("the incoming gradient", min(widest_level(formula.out_dtype), 24))
    normal = case.dice.normal("incoming", result.shape, result.is_complex()) * 2.0**level
    unwritten = formula.deliver(torch.ones(formula.d_shape, dtype=torch.float64)) == 0
    given = arrays.put("incoming", normal, result.dtype, unread=unwritten if unwritten.any() else None, expands=True)
    found = gradients(result, {name: arrays[name].array for name in names}, given)

    leaves = {name: formula.values[name].clone().requires_grad_() for name in names}
    values = {**formula.values, **leaves}
    d = formula.finish(formula.sum(values)) * values["scale_d"]
    incoming = gradients(formula.deliver(d), {"d": d}, arrays["incoming"].values)["d"]
    expected = gradients(d, leaves, incoming)
    bounds = _gradient_bounds(formula, names, x, of_x, incoming)
    for name in names:
        assert found[name].dtype == arrays[name].view.dtype
        compare(f"the gradient of {name}", found[name], expected[name], bounds[name], found[name].dtype)


def check(formula):
    case, arrays = formula.case, formula.arrays
    learners = [name for name in formula.values if name in arrays and arrays[name].view.dtype in DIFFERENTIABLE]
    learners = [name for name in learners if formula.learns and case.recipe.chance(f"{name} learns", 0.75)]
    for name in learners:
        arrays[name].array.requires_grad_()
    settings = {name: value for name, value in formula.keywords.items() if name not in arrays and name != "out"}
    case.notes.update(keywords={**settings, "operands": None}, learners=learners, in_place=formula.in_place)

    x, of_x = formula.sum(formula.values), _error_of_x(formula)
    y, of_y = _before_scale_d(formula, x, of_x)
    scale_d = formula.values["scale_d"]
    d = formula.deliver(y * scale_d)
    of_d = formula.deliver((of_y + 2 * _roundoff(formula) * y.abs()) * scale_d.abs())

    arrays.dirty_allocator(d.shape, formula.out_dtype)
    result = formula.call(**formula.keywords)
    target = "c" if formula.in_place else "out" if "out" in arrays else None
    written = formula.deliver(torch.ones_like(of_y)) > 0 if target else None
    compare("the result", arrays.result(result, target, formula.out_dtype), d, of_d, formula.out_dtype, written)
    if "pre_activation" in arrays:
        placed = arrays["pre_activation"]
        compare("pre_activation", placed.read(), x, of_x, placed.view.dtype, formula.used())
    if "amax" in arrays:
        _check_amax(formula, y, of_y)
    # A result that overflows has no gradient to speak of.
    if learners and widened(result).isfinite().all() and (d.abs() < limits(formula.out_dtype).max).all():
        _check_gradients(formula, learners, result, x, of_x)
    arrays.check_untouched()

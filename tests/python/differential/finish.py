"""What follows the sum: the activation and the clamp. Each function takes errors along with values."""

import functools
from dataclasses import dataclass

import torch
from torch.nn import functional

PLAIN = {
    None: lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}
GATED = {"swiglu": "silu", "geglu": "gelu", "geglu_tanh": "gelu_tanh"}
STEEPEST = 1.13  # No activation has a larger slope.


@dataclass
class Finish:
    activation: str | None
    clamp: tuple | None

    @property
    def _function(self):
        return GATED.get(self.activation, self.activation)

    def activated(self, x):
        if self.activation not in GATED:
            return PLAIN[self.activation](x)
        left, right = x.tensor_split(2, -1)
        return PLAIN[self._function](left) * right

    def __call__(self, x):
        return self.activated(x) if self.clamp is None else self.activated(x).clamp(*self.clamp)

    def _plain_error(self, x, error, roundoff):
        if self._function in (None, "relu"):
            return error
        # The manual allows 3e-7 |x| in f32, which is 5 roundoffs.
        return STEEPEST * error + 5 * roundoff * (x.abs() + error)

    def activated_error(self, x, error, roundoff):
        if self.activation not in GATED:
            return self._plain_error(x, error, roundoff)
        (left, right), (of_left, of_right) = x.tensor_split(2, -1), error.tensor_split(2, -1)
        gate, of_gate = PLAIN[self._function](left).abs(), self._plain_error(left, of_left, roundoff)
        return of_gate * (right.abs() + of_right) + gate * (of_right + roundoff * right.abs())

    def error(self, x, error, roundoff):
        rounded_limits = 0 if self.clamp is None else roundoff * self(x).abs()
        return self.activated_error(x, error, roundoff) + rounded_limits

    def _slope_error(self, x, error, roundoff):
        if self._function is None:
            return torch.zeros_like(error)
        if self._function == "relu":
            return (x.abs() <= error).double()
        # Each second derivative is under exp(-|x| / 2). A slope is a sum of terms of up to about 1.
        curvature = torch.exp(-(x.abs() - error).clamp(min=0) / 2)
        return (error * curvature).clamp(max=2 * STEEPEST) + roundoff * (8 + 2 * x.abs().clamp(max=40))

    def gradient_error(self, x, error, incoming, roundoff):
        """Of x's gradient, from an x with this error. `incoming` holds the magnitudes of the result's gradient."""
        if self.activation in GATED:
            (left, right), (of_left, of_right) = x.tensor_split(2, -1), error.tensor_split(2, -1)
            slopes = torch.cat([STEEPEST * right.abs(), PLAIN[self._function](left).abs()], -1)
            moved = self._slope_error(left, of_left, roundoff) * (right.abs() + of_right) + STEEPEST * of_right
            moved = torch.cat([moved, self._plain_error(left, of_left, roundoff)], -1)
        else:
            slopes, moved = STEEPEST, self._slope_error(x, error, roundoff)
        # Near a limit of the clamp the gradient may or may not pass.
        doubtful = torch.zeros_like(incoming)
        for limit in self.clamp or ():
            if limit is not None:
                doubt = self.activated_error(x, error, roundoff) + 2 * roundoff * abs(limit)
                doubtful = torch.maximum(doubtful, (self.activated(x) - limit).abs() <= doubt)
        if self.activation in GATED:
            incoming, doubtful = torch.cat([incoming] * 2, -1), torch.cat([doubtful] * 2, -1)
        return incoming * (moved + doubtful * slopes)

"""The settings that linear and convolutional layers share."""

from typing import TYPE_CHECKING, Any

import torch

from kukri._backends.torch.precision import autocast_dtype, precision_for
from kukri._base.op import SWITCHES, Activation, Precision
from kukri.nn._route import has_kernels, records_only_aten

SETTINGS = ("activation", "precision", "batch_invariant")


class Layer(torch.nn.Module):
    if TYPE_CHECKING:  # TorchScript reads annotations, and knows no Literal.
        activation: Activation | None
        precision: Precision | None

    # These defaults also serve a converted layer.
    activation = None
    precision = None
    batch_invariant = False
    _where_faster = False  # From optimize(): calls that kukri is not known to make faster are PyTorch's.

    def _activation(self) -> Any:
        """A hook that records a stock layer's output often keeps it under this name."""
        return None if isinstance(self.activation, torch.Tensor) else self.activation

    def _precision_for(self, x: torch.Tensor) -> Any:
        """The layer's own precision applies while x has the dtype that it is for."""
        return SWITCHES if self.precision is None else precision_for(autocast_dtype(x) or x.dtype, self.precision)

    def _needs_operator(self, x: Any) -> bool:
        """Whether PyTorch's layer would not do what the settings ask, and kukri's operator can be recorded instead."""
        if self._activation() is None and self.precision is None and not self.batch_invariant:
            return False
        return (
            isinstance(x, torch.Tensor)
            and not hasattr(x, "__tensor_flatten__")
            and not x.is_nested
            and has_kernels(x.device)
            and not torch._C._are_functorch_transforms_active()
            and not records_only_aten()
        )

    def __prepare_scriptable__(self) -> "Layer":
        if self._activation() is not None:
            raise NotImplementedError(f"TorchScript would lose the activation {self.activation!r}: use torch.export")
        return self

    def _settings(self) -> str:
        values = self._activation(), self.precision, self.batch_invariant
        return "".join(f", {name}={value!r}" for name, value in zip(SETTINGS, values, strict=True) if value)

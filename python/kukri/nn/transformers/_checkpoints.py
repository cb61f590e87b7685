"""Finds which of a checkpoint's tensors belong to which quantised module, and loads those a module at a time."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import safetensors
import torch
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, rename_source_key
from transformers.pytorch_utils import Conv1D

from kukri.nn._quantized.swap import become
from kukri.nn.transformers import _experts, _formats, _quantized_experts

_BITS = re.compile(r"\d+")


class _Piece(NamedTuple):
    """A stored matrix. Experts may have one for each expert, and for each half of the gate."""

    place: tuple[int, ...]
    keys: dict[str, str]  # The checkpoint's, by the format's names.


class _Waiting(torch.nn.Module):
    """A linear layer until its weights are loaded. It is no Linear, which transformers would initialise."""


class Checkpoint:
    """A `form` of None is kukri's own."""

    def __init__(self, files: Iterable[Any], form: Any) -> None:
        self._form = form
        self._marks: tuple[str, ...] = ("format",) if form is None else form.MARKS
        self._names: tuple[str, ...] = _formats.OWN_NAMES if form is None else form.MARKS + form.NAMES
        self._files: dict[str, Any] = {}  # The open file of each key.
        # For each module, the pieces of each of its dense weights, and that weight on the meta device.
        self._modules: dict[str, dict[str, tuple[list[_Piece], torch.Tensor]]] = defaultdict(dict)
        for path in files:
            if not str(path).endswith(".safetensors"):
                raise NotImplementedError(f"kukri opens quantised checkpoints only as safetensors, which {path} is not")
            file = safetensors.safe_open(path, "pt")
            self._files.update(dict.fromkeys(file.keys(), file))

    def _item_size(self, key: str) -> int:
        bits = _BITS.search(self._files[key].get_slice(key).get_dtype())
        return int(bits[0]) // 8 if bits else 1

    def _size(self, key: str) -> int:
        return math.prod(self._files[key].get_slice(key).get_shape()) * self._item_size(key)

    def _stored_weights(self) -> Iterator[tuple[str, dict[str, str]]]:
        """For each quantised matrix, the key that it would have if dense, and the keys that it has."""
        marks, names = self._marks, self._names
        for key in self._files:
            stem, _, last = key.rpartition(".")
            for mark in marks:
                if last == mark:
                    keys, dense = {name: f"{stem}.{name}" for name in names}, f"{stem}.weight"
                elif mark.startswith("weight_") and last.endswith("_proj" + mark.removeprefix("weight")):
                    dense = key.removesuffix(mark.removeprefix("weight"))  # All experts in one tensor.
                    keys = {name: dense + name.removeprefix("weight") for name in names}
                else:
                    continue
                yield dense, {name: each for name, each in keys.items() if each in self._files}

    def _find(self, model: Any) -> None:
        mapping, state = get_model_conversion_mapping(model), model.state_dict()
        converters = [each for each in mapping if isinstance(each, WeightConverter)]
        renamings = [each for each in mapping if not isinstance(each, WeightConverter)]
        claimed: set[str] = set()
        for dense, keys in self._stored_weights():
            claimed.update(keys.values())
            stem, _, layer = dense.removesuffix(".weight").rpartition(".")
            if layer in _quantized_experts.LAYERS:
                dense = f"{stem}.down_proj"
            target, pattern = rename_source_key(dense, renamings, converters, model.base_model_prefix, state)
            if target not in state:
                target, pattern = rename_source_key(dense, [], [], model.base_model_prefix, state)
            if target not in state:  # transformers reports it, as it would a dense weight that the model lacks.
                continue
            if target in (*model.all_tied_weights_keys, *model.all_tied_weights_keys.values()):
                raise NotImplementedError(f"{target} is quantised, and is tied to another weight")
            path, _, name = target.rpartition(".")
            module = model.get_submodule(path)
            place: tuple[int, ...] = ()
            if layer in _quantized_experts.LAYERS:
                name = _experts.weight_names(module)[_quantized_experts.LAYERS.index(layer)]
            if (
                _experts.are_experts(module)
                and pattern is not None
                and (index := re.search(r"\.(\d+)\.\w+\.weight$", dense))
            ):
                sources = next(each.source_patterns for each in converters if pattern in each.source_patterns)
                place = int(index[1]), sources.index(pattern)
            elif pattern is not None or not (_experts.are_experts(module) or type(module) in (torch.nn.Linear, Conv1D)):
                raise NotImplementedError(
                    f"{path} is quantised, and is a {type(module).__name__} or is stored in parts: kukri takes plain "
                    "linear layers and experts"
                )
            self._modules[path].setdefault(name, ([], state[f"{path}.{name}"]))[0].append(_Piece(place, keys))
        for key in self._files.keys() - claimed:
            self._check_unclaimed(
                key, state.get(rename_source_key(key, renamings, converters, model.base_model_prefix, state)[0])
            )

    def _check_unclaimed(self, key: str, target: Any) -> None:
        """transformers would skip a scale that the model lacks, and take codes without theirs for weights."""
        is_stray = target is None and key.rpartition(".")[2] in {*self._names, "scales"} - {"weight"}
        if is_stray or (self._item_size(key) == 1 and target is not None and target.is_floating_point()):
            raise ValueError(f"kukri cannot open the checkpoint: {key} is part of no complete quantised layer")

    def make_room(self, model: Any) -> list[str]:
        """Takes the dense weights out of a model on the meta device. It gives the keys that load() reads."""
        self._find(model)
        if not self._modules and self._form is not None:  # A dense model may share a quantised one's config.
            raise ValueError("the checkpoint's config says that it is quantised, and none of its tensors is")
        taken = []
        for path, weights in self._modules.items():
            module = model.get_submodule(path)
            if _experts.are_experts(module):
                if missing := set(_experts.weight_names(module)) - weights.keys():
                    raise NotImplementedError(f"{path} is quantised, and its {missing.pop()} is not")
                _experts.check_quantizable(path, module)
            else:
                module.is_transposed, module.__class__ = isinstance(module, Conv1D), _Waiting
            keys = [key for pieces, _ in weights.values() for piece in pieces for key in piece.keys.values()]
            for name, (_, dense) in weights.items():
                delattr(module, name)
                module.register_buffer(name, dense.new_empty(0, 0), persistent=False)
            # For a device_map to count.
            size = sum(map(self._size, keys))
            module.register_buffer("room", torch.empty(size, dtype=torch.uint8, device="meta"), persistent=False)
            taken += keys
        return taken

    def _read(self, piece: _Piece) -> dict[str, torch.Tensor]:
        """A copy, since the file aligns a tensor to its elements only."""
        return {name: self._files[key].get_tensor(key).clone() for name, key in piece.keys.items()}

    def _layer(self, pieces: list[_Piece], shape: tuple[int, ...], dtype: Any) -> Any:
        if self._form is None:
            layer = _formats.own_layer(self._read(pieces[0]))
        else:
            experts = defaultdict(list)
            for piece in sorted(pieces, key=lambda each: each.place):
                experts[piece.place[:1]].append(self._form.read(self._read(piece), shape[-2]))
            matrices = [_formats.side_by_side(each) for each in experts.values()]
            layer = (matrices[0] if () in experts else _formats.stacked(matrices)).layer(dtype)
        if layer.shape != shape:
            raise ValueError(f"its weights are {layer.shape}, and the model's {shape}")
        return layer

    def load(self, model: Any) -> None:
        for path, weights in self._modules.items():
            module = model.get_submodule(path)
            device, layers = module.room.device, {}
            del module.room
            for name, (pieces, dense) in weights.items():
                shape = tuple((dense if module.is_transposed else dense.mT).shape)
                try:
                    layers[name] = self._layer(pieces, shape, dense.dtype).to(device)
                except KeyError as error:
                    raise ValueError(f"kukri cannot open {path}: it has no tensor {error}") from None
                except (NotImplementedError, TypeError, ValueError) as error:
                    raise type(error)(f"kukri cannot open {path}: {error}") from None
            if isinstance(module, _Waiting):
                become(module, layers["weight"], dense.dtype)
            else:
                names = _experts.weight_names(module)
                _quantized_experts.install(module, names, [layers[name] for name in names], dense.dtype)

"""Files that the first release wrote, against the values that went into them."""

import copy
import runpy
from pathlib import Path

import numpy as np
import pytest

import kukri
from frameworks import check, torch_on, values

torch = pytest.importorskip("torch")
STORED = Path(__file__).parents[1] / "stored"
WRITER = runpy.run_path(str(STORED / "write_models.py"))
WEIGHTS = {name: matrix[-1] for name, matrix in WRITER["MATRICES"].items()}
A = values(19, WRITER["K"])


@pytest.mark.parametrize("name", WEIGHTS)
def test_state_dict(device, name):
    xp, state = torch_on(device.type), torch.load(STORED / "packed_state.pt", device, weights_only=True)
    packed = kukri.PackedWeights.from_state_dict(state, name + ".")
    check(xp, kukri.matmul(xp.put(A, "float16"), packed, out_dtype=torch.float32), A @ WEIGHTS[name])
    for key, array in packed.state_dict(name + ".").items():
        assert torch.equal(array, state[key])
    layers = torch.nn.ModuleDict({name: kukri.nn.PackedLinear(copy.deepcopy(packed))})
    layers[name].data.zero_()
    layers.load_state_dict({key: array for key, array in state.items() if key.startswith(name + ".")})
    check(xp, layers[name].dequantized(torch.float32), WEIGHTS[name])


def test_pickled_layers(device):
    xp, layers = torch_on(device.type), torch.load(STORED / "packed_layers.pt", device, weights_only=False)
    a, wide, product = xp.put(A, "float16"), {"out_dtype": torch.float32}, A @ WEIGHTS["act_order"]
    check(xp, kukri.matmul(a, layers["weights"], **wide), product)
    check(xp, layers["linear"](a, **wide), np.maximum(product + WRITER["BIAS"], 0))
    first, second = WEIGHTS["experts"]
    found = layers["experts"](a, offsets=xp.put([7, 19], "int32"), **wide)
    check(xp, found, np.concatenate([A[:7] @ first, A[7:] @ second]))


def test_pickled_model_of_converted_layers(device):
    xp, model = torch_on(device.type), torch.load(STORED / "converted_model.pt", device, weights_only=False)
    convolution, linear = model[0], model[3]
    assert (type(convolution), convolution.precision) == (kukri.nn.Conv2d, "tf32")
    assert (type(linear), linear.precision, linear.batch_invariant) == (kukri.nn.Linear, None, True)
    images = values(2, 4, 5, 5)
    with torch.no_grad():
        check(xp, model(xp.put(images)), WRITER["plain_model"]().double()(torch.tensor(images)).numpy())

"""Wrote the .pt files in this folder. The test takes the values that they must hold from here."""

import numpy as np
import torch

import kukri
import kukri.nn

K, N = 200, 24


def pattern(count, *shape):
    """Integers below `count`, without a short period, and the same with every version of NumPy."""
    index = np.arange(np.prod(shape), dtype=np.int64)
    return (index * index * 7919 % 65521 % count).reshape(shape)


def quantized(bits, group, *stack, zero_points=True, act_order=False):
    """The integers, scales, zero points and each row's group, and then the weights that those stand for."""
    groups = (*stack, -(-K // group), N)
    q, scales = pattern(2**bits, *stack, K, N), 2.0 ** -pattern(3, *groups)
    zeros = 1 + pattern(2**bits - 1, *groups) if zero_points else np.full(groups, 2 ** (bits - 1))
    g_idx = np.arange(K) * (37 if act_order else 1) % K // group
    return q, scales, zeros, g_idx, (q - zeros[..., g_idx, :]) * scales[..., g_idx, :]


MATRICES = {
    "act_order": quantized(4, 128, act_order=True),
    "eight_bits": quantized(8, 32, zero_points=False),
    "experts": quantized(4, 128, 2),
}
BIAS = pattern(9, N) - 4.0


def plain_model():
    model = torch.nn.Sequential(torch.nn.Conv2d(4, 8, 3), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(72, 8))
    for parameter in model.parameters():
        parameter.data.copy_(torch.tensor(pattern(5, *parameter.shape) - 2))
    return model


def words(integers):
    runs = integers.reshape(len(integers), -1, 8)
    return torch.tensor((runs << 4 * np.arange(8)).sum(-1).astype(np.uint32).view(np.int32))


def main():
    q, scales, zeros, g_idx, _ = MATRICES["act_order"]
    gptq = words(q.T).T, torch.tensor(scales).half(), words(zeros - 1)
    packed = {"act_order": kukri.pack_weights(*gptq, source="gptq", g_idx=torch.tensor(g_idx))}
    q, scales = map(torch.tensor, MATRICES["eight_bits"][:2])
    packed["eight_bits"] = kukri.pack_weights(q.byte(), scales.bfloat16(), bits=8, group_size=32)
    q, scales, zeros = map(torch.tensor, MATRICES["experts"][:3])
    packed["experts"] = kukri.pack_weights(q.byte(), scales.half(), zeros)
    state = {}
    for name, weights in packed.items():
        state |= weights.state_dict(name + ".")
    torch.save(state, "packed_state.pt")

    layers = {
        "linear": kukri.nn.PackedLinear(packed["act_order"], torch.tensor(BIAS).float(), activation="relu"),
        "experts": kukri.nn.PackedLinear(packed["experts"]),
        "weights": packed["act_order"],
    }
    torch.save(layers, "packed_layers.pt")
    model = kukri.nn.replace_linear(plain_model(), batch_invariant=True)
    torch.save(kukri.nn.replace_conv(model, precision="tf32"), "converted_model.pt")


if __name__ == "__main__":
    main()

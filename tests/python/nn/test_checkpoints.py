"""Quantised models of transformers: kukri's own checkpoints, other formats', and adapters."""

import copy
import json
import subprocess
import sys

import pytest

import kukri
from frameworks import refused

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from safetensors.torch import load_file, save_file  # noqa: E402
from transformers.quantizers import auto  # noqa: E402

from kukri.nn.transformers import register_formats  # noqa: E402

from .models import assert_near, poisoned_allocations  # noqa: E402
from .test_transformers import decoder  # noqa: E402

CPU = torch.device("cpu")
MOE = {"num_local_experts": 3, "num_experts_per_tok": 2}
WIDE = {"hidden_size": 256, "intermediate_size": 128, "head_dim": 64}
FP4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
load = transformers.AutoModelForCausalLM.from_pretrained


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    for table in ("AUTO_QUANTIZATION_CONFIG_MAPPING", "AUTO_QUANTIZER_MAPPING"):
        monkeypatch.setattr(auto, table, dict(getattr(auto, table)))
    register_formats()


def dense_state(model):
    """The weights of its quantised layers, under the names and in the orientation of the stock model's."""
    found = {}
    for name, module in model.named_modules():
        if isinstance(module, (kukri.nn.PackedLinear, kukri.nn.ScaledLinear)):
            matrices = module.dequantized(torch.float32)
            outer, _, last = name.rpartition(".")
            key = {"quantized_up": f"{outer}.gate_up_proj", "quantized_down": f"{outer}.down_proj"}.get(last)
            is_transposed = key is not None and model.get_submodule(outer).is_transposed
            found[key or f"{name}.weight"] = matrices if is_transposed else matrices.mT
    return found


@pytest.mark.parametrize(
    ("name", "settings", "scheme"),
    [
        ("Llama", {"tie_word_embeddings": True}, ("int4", "fp8")),
        ("Mixtral", MOE, ("fp8", "fp8")),
        ("GptOss", MOE, ("mxfp4",)),
    ],
)
def test_saving_and_loading_keeps_every_bit(tmp_path, name, settings, scheme):
    model = kukri.nn.quantize(decoder(CPU, name, **settings), *scheme)
    model.save_pretrained(tmp_path, max_shard_size="20KB")
    loaded, findings = load(tmp_path, output_loading_info=True)
    assert not any(findings.values())
    assert repr(loaded) == repr(model)
    assert all(each.data_ptr() % 16 == 0 for each in loaded.buffers())
    model.model.save_pretrained(tmp_path / "inner")
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_a_dense_model_may_share_the_config(tmp_path):
    config = kukri.nn.quantize(decoder(CPU)).config
    dense = transformers.AutoModelForCausalLM.from_config(config)
    dense.save_pretrained(tmp_path)
    torch.testing.assert_close(load(tmp_path).state_dict(), dense.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("dropped", "added", "message"),
    [
        ("scales", None, "scales is missing"),
        ("format", None, "no complete quantised layer"),
        ("data", None, "no tensor 'data'"),
        (None, "act_fn.scales", "act_fn.scales is part of no"),
    ],
)
def test_a_tensor_too_few_or_too_many_is_an_error(tmp_path, dropped, added, message):
    kukri.nn.quantize(decoder(CPU), "nvfp4").save_pretrained(tmp_path)
    tensors = {key: each.clone() for key, each in load_file(tmp_path / "model.safetensors").items()}
    tensors.pop(f"model.layers.0.mlp.up_proj.{dropped}", None)
    rewrite(
        tmp_path, {"quant_method": "kukri"}, tensors | ({f"model.layers.0.mlp.{added}": torch.ones(4)} if added else {})
    )
    with refused(ValueError, message):
        load(tmp_path)


def test_adapters_that_need_the_weights_fail():
    peft = pytest.importorskip("peft")
    with pytest.raises(RuntimeError):
        peft.get_peft_model(kukri.nn.quantize(decoder(CPU)), peft.LoraConfig(use_dora=True))


def test_loading_without_kukri_fails(tmp_path):
    kukri.nn.quantize(decoder(CPU)).save_pretrained(tmp_path)
    code = "import sys, transformers; transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])"
    result = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert "mismatch" in result.stderr


@pytest.mark.parametrize(
    ("name", "scheme"),
    [
        ("Mixtral", ("int4",)),
        *(
            pytest.param(*each, marks=pytest.mark.own_kernel)
            for each in (("Mixtral", ("fp8", "fp8")), ("GptOss", ("mxfp4",)))
        ),
    ],
)
def test_experts_follow_their_dequantised_weights(device, name, scheme):
    theirs = decoder(device, name, **MOE | WIDE)
    ours = kukri.nn.quantize(copy.deepcopy(theirs), *scheme)
    theirs.load_state_dict(dense_state(ours), strict=False)
    sides = [each.model.layers[0].mlp.experts for each in (ours, theirs)]
    x = torch.randn(9, 256, device=device).bfloat16().requires_grad_()
    call = x, torch.rand(9, 3, device=device).argsort()[:, :2], torch.rand(9, 2, device=device).bfloat16()
    with torch.no_grad(), poisoned_allocations():
        assert_near(*(each(*call) for each in sides), 0.06 if scheme[1:] else 0.02)
    assert_near(*(torch.autograd.grad(each(*call), x, x.detach())[0] for each in sides))


def test_lora_learns_on_t5(device):
    peft = pytest.importorskip("peft")
    config = transformers.T5Config(
        vocab_size=50, d_model=32, d_ff=48, d_kv=16, num_heads=2, num_layers=1, dropout_rate=0
    )
    theirs = transformers.T5EncoderModel(config).to(device, torch.bfloat16)
    ours = kukri.nn.quantize(copy.deepcopy(theirs))
    theirs.load_state_dict(dense_state(ours), strict=False)
    ids, dy, gradients = torch.randint(50, (2, 5), device=device), torch.randn(2, 5, 32, device=device).bfloat16(), []
    for model in (ours, theirs):
        torch.manual_seed(0)
        adapted = peft.get_peft_model(model, peft.LoraConfig(target_modules=["q", "wi"], init_lora_weights=False))
        adapted(input_ids=ids)[0].backward(dy)
        gradients.append(torch.cat([each.grad.flatten() for each in model.parameters() if each.requires_grad]))
    assert_near(*gradients, 0.06)


def words_of(fields, order=range(8)):
    """Eight 4-bit fields of the last axis in each."""
    return (fields.unflatten(-1, (-1, 8))[..., list(order)].long() << 4 * torch.arange(8)).sum(-1).int()


def as_integers(weight, method):
    (outputs, inputs), awq_order = weight.shape, (0, 2, 4, 6, 1, 3, 5, 7)
    q, z = torch.randint(16, (inputs, outputs)), torch.randint(1, 16, (inputs // 64, outputs))
    scales = torch.rand(z.shape).half() + 0.1
    groups = torch.arange(inputs) // 64
    if method == "awq":
        tensors = {"qweight": words_of(q, awq_order), "qzeros": words_of(z, awq_order)}
    else:
        groups = groups[torch.randperm(inputs, generator=torch.Generator().manual_seed(0))]
        tensors = {"qweight": words_of(q.T).T.contiguous(), "qzeros": words_of(z - 1), "g_idx": groups.int()}
    return tensors | {"scales": scales}, ((q - z[groups]) * scales[groups]).T


def as_fp8_blocks(weight, _method):
    values, scales = (
        torch.randn(weight.shape).to(torch.float8_e4m3fn),
        torch.rand([-(-each // 128) for each in weight.shape]),
    )
    spread = scales.repeat_interleave(128, 0).repeat_interleave(128, 1)[: len(weight), : weight.shape[1]]
    return {"weight": values, "weight_scale_inv": scales}, values.float() * spread


def rewrite(folder, config, tensors):
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"quantization_config": config}))


def assert_opens_as(folder, theirs, count):
    ours, findings = load(folder, output_loading_info=True)
    assert not any(findings.values())
    found, expected = dense_state(ours), theirs.state_dict()
    assert len(found) == count
    for key, weight in found.items():
        assert_near(weight, expected[key].float(), 0.005)
    assert torch.equal(ours.lm_head.weight, theirs.lm_head.weight)
    return ours


@pytest.mark.parametrize(
    ("config", "write"),
    [
        ({"quant_method": "gptq", "bits": 4, "group_size": 64, "desc_act": True}, as_integers),
        ({"quant_method": "awq", "bits": 4, "group_size": 64, "version": "GEMM"}, as_integers),
        ({"quant_method": "fp8", "weight_block_size": [128, 128]}, as_fp8_blocks),
    ],
    ids=lambda each: each["quant_method"] if isinstance(each, dict) else "",
)
def test_checkpoints_with_a_matrix_for_each_expert(tmp_path, config, write):
    decoder(CPU, "Mixtral", **MOE | WIDE | {"intermediate_size": 192}).save_pretrained(tmp_path)
    plain, tensors = load_file(tmp_path / "model.safetensors"), {}
    for key, weight in plain.items():
        if "_proj" in key or "experts" in key:
            stored, exact = write(weight, config["quant_method"])
            tensors |= {key.removesuffix("weight") + name: each for name, each in stored.items()}
            plain[key] = exact.bfloat16().contiguous()
        else:
            tensors[key] = weight.clone()
    save_file(plain, tmp_path / "model.safetensors", {"format": "pt"})
    theirs = copy.deepcopy(load(tmp_path))
    rewrite(tmp_path, config, tensors)
    ours = assert_opens_as(tmp_path, theirs, 6)
    ours.save_pretrained(tmp_path / "again")
    torch.testing.assert_close(load(tmp_path / "again").state_dict(), ours.state_dict(), rtol=0, atol=0)


def test_a_sorted_g_idx_must_still_have_whole_groups(tmp_path):
    decoder(CPU, **WIDE).save_pretrained(tmp_path)
    tensors = {key: each.clone() for key, each in load_file(tmp_path / "model.safetensors").items()}
    stem = "model.layers.0.mlp.up_proj."
    stored, _ = as_integers(tensors.pop(stem + "weight"), "gptq")
    stored["g_idx"] = torch.arange(256, dtype=torch.int32) // 80
    rewrite(
        tmp_path, {"quant_method": "gptq", "bits": 4}, tensors | {stem + name: each for name, each in stored.items()}
    )
    with refused(Exception, "that group already has its 64 rows"):
        load(tmp_path)


def test_mxfp4_experts(tmp_path):
    theirs = decoder(CPU, "GptOss", **MOE)
    tensors = {key: each.clone() for key, each in theirs.state_dict().items()}
    for key in [key for key in tensors if key.endswith("_proj")]:
        experts, inputs, outputs = tensors.pop(key).shape
        codes = torch.randint(16, (experts, outputs, inputs // 32, 32), dtype=torch.uint8)
        scales = torch.randint(118, 124, codes.shape[:-1], dtype=torch.uint8)
        tensors |= {f"{key}_blocks": codes[..., ::2] | codes[..., 1::2] << 4, f"{key}_scales": scales}
        theirs.get_parameter(key).data = (FP4[codes.long()] * (scales[..., None] - 127.0).exp2()).flatten(2).mT
    theirs.config.save_pretrained(tmp_path)
    rewrite(tmp_path, {"quant_method": "mxfp4"}, tensors)
    assert_opens_as(tmp_path, theirs, 2)


@pytest.mark.parametrize(
    "preset", ["W4A16", "W4A16_ASYM", "W8A16", "W8A8", "FP8", "FP8_DYNAMIC", "FP8_BLOCK", "NVFP4A16", "MXFP4A16"]
)
def test_what_compressed_tensors_writes(tmp_path, preset):
    package = pytest.importorskip("compressed_tensors")
    from compressed_tensors import quantization
    from compressed_tensors.quantization.lifecycle.forward import fake_quantize
    from compressed_tensors.quantization.utils import calculate_qparams

    theirs = decoder(CPU, **WIDE)
    model = copy.deepcopy(theirs)
    config = quantization.QuantizationConfig(config_groups={preset: ["Linear"]}, ignore=["lm_head"])
    quantization.apply_quantization_config(model, config)
    for name, layer in model.named_modules():
        if hasattr(layer, "weight_scale"):
            how, whole = layer.quantization_scheme.weights, getattr(layer, "weight_global_scale", None)
            largest = torch.rand(layer.weight_scale.shape) / 4 + 0.2
            if whole is not None:
                whole.data.fill_(3000)
            scales, zeros = calculate_qparams(-0.7 * largest, largest, how, whole)
            layer.weight_scale.data.copy_(scales)
            if not how.symmetric:
                layer.weight_zero_point.data.copy_(zeros)
            exact = fake_quantize(layer.weight, layer.weight_scale, zeros, how, global_scale=whole)
            theirs.get_submodule(name).weight.data = exact.detach()
    compressor = package.ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(tmp_path)
    compressor.update_config(tmp_path)
    assert_opens_as(tmp_path, theirs, 7)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"quant_method": "gptq", "bits": 3}, "its bits is 3"),
        ({"quant_method": "gptq", "bits": 4, "checkpoint_format": "marlin"}, "its checkpoint_format is 'marlin'"),
        ({"quant_method": "awq", "version": "gemv"}, "its version is 'gemv'"),
        ({"quant_method": "fp8", "weight_block_size": [64, 64]}, "its weight_block_size is [64, 64]"),
        ({"quant_method": "compressed-tensors", "format": "marlin-24"}, "its format is 'marlin-24'"),
    ],
)
def test_other_variants_are_refused_by_name(tmp_path, config, message):
    decoder(CPU).save_pretrained(tmp_path)
    rewrite(tmp_path, config, load_file(tmp_path / "model.safetensors"))
    with refused(NotImplementedError, message):
        load(tmp_path)

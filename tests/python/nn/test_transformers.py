"""Models of transformers and peft, with kukri's layers, attention and experts."""

import copy
import itertools
import subprocess
import sys
from functools import partial

import pytest

import kukri

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from kukri.nn import _warm_up  # noqa: E402
from kukri.nn import transformers as integration  # noqa: E402
from kukri.nn.transformers import _attention, _masks  # noqa: E402
from kukri.nn.transformers._masks import structure_of  # noqa: E402

from .models import assert_near, assert_same_step, kernels_of, poisoned_allocations, selectively_checkpointed, twins  # noqa: E402
from .test_optimize import all_of  # noqa: E402

SIZES = {"vocab_size": 64, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
LENGTH = 20


def decoder(device, name="Llama", **settings):
    config = getattr(transformers, f"{name}Config")(
        **SIZES | {"num_key_value_heads": 1, "head_dim": 32} | settings, pad_token_id=0, initializer_range=0.1
    )
    return transformers.AutoModelForCausalLM.from_config(config).to(device, torch.bfloat16)


def switched(**implementations):
    """Only attention or experts are kukri's, which spares the emulator the layers' kernels."""

    def convert(model):
        for name, value in implementations.items():
            getattr(model, f"set_{name}")(value)
        return model

    return convert


def inputs(device, kind):
    """A batch, and which of its tokens count."""
    places, lengths = torch.arange(LENGTH, device=device), torch.tensor([[LENGTH], [7]], device=device)
    real = {"left": places >= LENGTH - lengths, "right": places < lengths}.get(kind, (places >= 0).expand(2, -1))
    given = {"input_ids": torch.randint(1, 64, (2, LENGTH), device=device)}
    if kind == "packed":
        given["position_ids"] = places % torch.tensor([[9], [LENGTH]], device=device)
    elif kind != "plain":
        given["attention_mask"] = real.long()
    return given, real


@pytest.mark.parametrize("kind", ["plain", "left", "right", "packed"])
@pytest.mark.parametrize("window", [None, 6])
def test_training_with_each_kind_of_mask(device, kind, window):
    ours, theirs = twins(decoder(device, "Mistral", sliding_window=window), switched(attn_implementation="kukri"))
    given, real = inputs(device, kind)
    assert_same_step(ours, theirs, lambda model: model(**given, use_cache=False).logits[real])

    masks = []
    ours.model.layers[0].self_attn.register_forward_pre_hook(
        lambda _module, _arguments, keywords: masks.append(keywords["attention_mask"]), with_kwargs=True
    )
    assert len(kernels_of(lambda: ours(**given, use_cache=False))) > 0
    if masks[0] is not None:
        structure = structure_of(masks[0])
        assert structure.window == window
        assert (structure.keys is not None) == (kind in ("left", "right"))
        assert (structure.lengths is not None) == (kind == "right")
        assert (structure.offsets is not None) == (kind == "packed")
    with torch.no_grad():
        assert_near(*(model(**given, use_cache=False).logits[real] for model in (ours, theirs)))


def test_second_derivatives_under_the_math_backend(device):
    given, _ = inputs(device, "plain")

    def run(model):
        weight = model.model.layers[0].self_attn.q_proj.weight
        return torch.autograd.grad(model(**given).logits.square().mean(), weight, create_graph=True)[0]

    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        assert_same_step(*twins(decoder(device), switched(attn_implementation="kukri")), run)


def test_the_report_sees_through_offloading(device, capsys):
    model = pytest.importorskip("accelerate").cpu_offload(decoder(device), device)
    kukri.nn.report(kukri.nn.optimize(model))
    (left,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("PyTorch"))
    assert "LlamaMLP" in left  # Each of its layers has to be called, to fetch its weight.


def mask_for(padding, slots=LENGTH):
    make = transformers.AttentionMaskInterface()["kukri"]
    return make(batch_size=2, q_length=LENGTH, kv_length=slots, attention_mask=padding, device=padding.device)


def attend(q, mask):
    return transformers.AttentionInterface()["kukri"](None, q, q, q, mask)[0]


def assert_follows(found, q, mask):
    expected = torch.nn.functional.scaled_dot_product_attention(*[q.double()] * 3, mask).transpose(1, 2)
    assert_near(found, expected.nan_to_num().to(q.dtype))


def queries(device):
    return torch.randn(2, LENGTH, 2, 32, device=device).bfloat16().transpose(1, 2) / 2


EDITS = {
    "in place": lambda mask, _: mask[:, :, :9].fill_(True),
    "data": lambda mask, _: mask.data[:, :, :9].fill_(True),
    "numpy": lambda mask, _: mask.numpy().fill(True) if mask.is_cpu else mask.fill_(True),
    "dlpack": lambda mask, _: torch.from_dlpack(mask).fill_(True),
    "transposed": lambda mask, _: mask.transpose_(2, 3),
    "other data": lambda mask, padding: setattr(mask, "data", mask_for(padding.flip(0))),
    "the padding": lambda _, padding: padding.fill_(True),
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("edit", EDITS)
def test_a_changed_mask_is_read_as_it_is(device, edit, mode):
    with mode():
        q, padding = queries(device), inputs(device, "left")[1]
        mask = mask_for(padding)
        assert structure_of(mask) is not None
        assert structure_of(mask[:1]) is None
        EDITS[edit](mask, padding)
        assert_follows(attend(q, mask), q, mask)


@pytest.mark.parametrize("slots", [LENGTH, 32])
def test_a_mask_that_was_only_read_keeps_its_structure_until_it_changes(device, slots):
    mask = mask_for(inputs(device, "left")[1], slots)
    alias = torch.from_dlpack(mask)
    assert structure_of(mask) is not None
    alias[0, 0, 0, -1] = True
    assert structure_of(mask) is None


@pytest.mark.parametrize("edit", ["in place", "data", "checkpointed"])
def test_a_changed_mask_under_the_compiler(device, edit):
    def layer(q, mask):
        EDITS.get(edit, EDITS["data"])(mask, None)
        return attend(q, mask)

    def inside(q, padding):
        mask = mask_for(padding)
        return checkpoint(layer, q, mask, use_reentrant=False) if edit == "checkpointed" else layer(q, mask), mask

    torch.compiler.reset()
    q, padding = queries(device), inputs(device, "left")[1]
    found, mask = torch.compile(inside, backend="eager", fullgraph=True)(q, padding)
    assert_follows(found, q, mask)


def test_a_mask_that_enters_a_compiled_graph(device):
    def layer(q, mask, view=None):
        if view is not None:
            view.fill_(True)
        return attend(q, mask), structure_of(mask) is not None

    torch.compiler.reset()
    compiled = torch.compile(layer, backend="eager", fullgraph=True)
    q, padding = queries(device), inputs(device, "left")[1]
    for change in ("none", "before", "none", "through a view"):
        mask = mask_for(padding)
        if change == "before":
            EDITS["data"](mask, padding)
        found, has_structure = compiled(q, mask, mask[0] if change == "through a view" else None)
        assert has_structure == (change == "none")
        assert_follows(found, q, mask)


@pytest.mark.parametrize("way", ["training", "checkpointed", "inference", "compiled"])
def test_every_layer_gets_the_structure_without_reading_the_mask(device, way, monkeypatch):
    def noted(mask):
        found.append(structure_of(mask) is not None)
        return structure_of(mask)

    found, (given, _) = [], inputs(device, "left")
    monkeypatch.setattr(_attention, "structure_of", noted)
    monkeypatch.setattr(_masks, "_describes", lambda *_: pytest.fail("it compared the mask's elements"))
    model = switched(attn_implementation="kukri")(decoder(device, num_hidden_layers=3)).train()
    if way == "checkpointed":
        model.gradient_checkpointing_enable()
    if way == "compiled":
        torch.compiler.reset()
        model.compile(backend="eager", fullgraph=True, dynamic=True)
    with torch.inference_mode(way == "inference"):
        logits = model(**given, use_cache=False).logits
    if way != "inference":
        logits.sum().backward()
    assert found == [True] * (6 if way == "checkpointed" else 3)


@pytest.mark.parametrize(("kind", "window"), [("left", None), ("right", None), ("plain", None), ("left", 17)])
@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_a_prompt_in_parts_and_then_decoding(device, cache, kind, window):
    given, real = inputs(device, kind)

    @torch.no_grad()
    def run(model):
        config = model.config
        past = (
            transformers.StaticCache(config=config, max_cache_len=32)
            if cache == "static"
            else transformers.DynamicCache(config=config)
        )
        parts = [(0, 15), (15, 19), (19, 20)]
        logits = [
            model(given["input_ids"][:, start:end], real[:, :end].long(), past_key_values=past).logits
            for start, end in parts
        ]
        return torch.cat(logits, 1)[real]

    assert_near(
        *map(run, twins(decoder(device, "Mistral", sliding_window=window), switched(attn_implementation="kukri")))
    )


def test_an_encoder_with_padding(device):
    model = transformers.BertModel(transformers.BertConfig(**SIZES, initializer_range=0.1)).to(device, torch.bfloat16)
    given, real = inputs(device, "right")
    ours, theirs = twins(model.eval(), switched(attn_implementation="kukri"))
    assert_same_step(ours, theirs, lambda model: model(**given).last_hidden_state[real])


@pytest.mark.parametrize(
    ("name", "settings"), [("Gemma2", {"attn_logit_softcapping": 0.5}), ("GptOss", {"num_local_experts": 4})]
)
def test_caps_and_sinks_are_kept_where_pytorch_runs(name, settings):
    model = decoder("cpu", name, **settings).float()
    model.set_attn_implementation("eager")
    given, real = inputs("cpu", "left")
    assert_same_step(
        *twins(model, switched(attn_implementation="kukri")), lambda model: model(**given).logits[real], 1e-4
    )


def test_optimize_adds_no_cap_that_sdpa_ignores():
    model = decoder("cpu", "Gemma2", attn_logit_softcapping=0.05).float()
    model.config._attn_implementation_internal = "sdpa"  # The default in older versions. Newer ones refuse the cap.
    given, real = inputs("cpu", "left")
    ours, theirs = twins(model)
    assert kukri.nn.optimize(ours).config._attn_implementation == "kukri"
    theirs.model.layers[0].self_attn.attn_logit_softcapping = None
    assert_same_step(ours, theirs, lambda model: model(**given).logits[real], 1e-4)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Qwen3Moe", {"num_experts": 4, "moe_intermediate_size": 64}),
        pytest.param("GptOss", {"num_local_experts": 4}, marks=pytest.mark.own_kernel),
    ],
)
def test_experts(device, name, settings):
    model = decoder(device, name, num_experts_per_tok=2, **settings)
    for parameter in model.model.layers[0].mlp.experts.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    ours, theirs = (each.model.layers[0].mlp for each in twins(model, switched(experts_implementation="kukri")))
    x = torch.randn(1, LENGTH, 64, device=device).bfloat16()

    def run(block):
        y = block(x)
        return y[0] if isinstance(y, tuple) else y

    assert_same_step(ours, theirs, run)
    with torch.no_grad():
        assert_near(run(ours), run(theirs))
        assert len(kernels_of(lambda: run(ours))) > 0


def gated_experts(device, dtype=torch.bfloat16, transposed=False):
    """The module, and a call in which a share is 0, one expert has no token, and some choices are another rank's."""
    model = decoder(device, "Qwen3Moe", num_experts=5, moe_intermediate_size=40, num_experts_per_tok=2)
    experts = switched(experts_implementation="kukri")(model).model.layers[0].mlp.experts.to(dtype)
    for parameter in experts.parameters():
        parameter.data = torch.randn_like(parameter.mT.contiguous() if transposed else parameter) / 8
    experts.is_transposed = transposed
    chosen = torch.tensor([0, 1, 3, 4, 5], device=device)[torch.rand(37, 5).argsort()[:, :2]]
    shares = torch.rand(37, 2, device=device).index_fill(0, torch.tensor(3, device=device), 0)
    return experts, (torch.randn(37, 64, device=device).to(dtype).requires_grad_(), chosen, shares.requires_grad_())


def mixed_exactly(experts, x, chosen, shares):
    up, down = (each.double() if experts.is_transposed else each.double().mT for each in experts.parameters())
    gates, others = (x.double() @ up).chunk(2, -1)
    each = torch.nn.functional.pad((gates * gates.sigmoid() * others) @ down, (0, 0, 0, 0, 0, 1))
    return (each[chosen, torch.arange(len(x), device=x.device)[:, None]] * shares[..., None]).sum(1).to(x.dtype)


@pytest.mark.parametrize(
    "way", ["eager", "aot_eager", "twice", "frozen", pytest.param("transposed", marks=pytest.mark.own_kernel)]
)
def test_gated_experts_give_each_gradient(device, way):
    experts, call = gated_experts(device, *((torch.float16, True) if way == "transposed" else ()))
    experts.requires_grad_(way != "frozen")
    run = torch.compile(experts, backend=way, fullgraph=True, dynamic=True) if way == "aot_eager" else experts
    leaves = [each for each in (*call, *experts.parameters()) if each.requires_grad]
    dy = torch.randn_like(call[0])

    def results(mix):
        x, chosen, shares = call
        y = mix(x, chosen, shares * x[:, :2].sigmoid())
        found = torch.autograd.grad(y, leaves, dy, create_graph=way == "twice")
        again = torch.autograd.grad(found[0].float().square().sum(), leaves) if way == "twice" else ()
        return y, *found, *again

    assert len(kernels_of(lambda: run(*call))) > 0
    assert kernels_of(lambda: experts(*call)).covers(kernels_of(lambda: run(*call)))
    with poisoned_allocations():
        found = results(run)
    for pair in zip(found, results(partial(mixed_exactly, experts)), strict=True):
        assert_near(*pair)
    with torch.no_grad():
        assert_near(run(*call), mixed_exactly(experts, *call))


@pytest.mark.parametrize("way", ["eager", "aot_eager", "transposed"])
@pytest.mark.usefixtures("always_pays")
def test_experts_in_fp8(device, way, capsys):
    experts, call = gated_experts(device, transposed=way == "transposed")
    kukri.nn.report(kukri.nn.optimize(experts, precision="fp8"))
    assert "kukri, FP8" in capsys.readouterr().out
    run = torch.compile(experts, backend=way, fullgraph=True, dynamic=True) if way == "aot_eager" else experts
    leaves, dy = (call[0], call[2], *experts.parameters()), torch.randn_like(call[0])
    with poisoned_allocations():
        found, exact = ((y, *torch.autograd.grad(y, leaves, dy)) for y in (run(*call), mixed_exactly(experts, *call)))
    for mine, wanted in zip(found, exact, strict=True):
        assert_near(mine, wanted, 0.13)
        assert (mine - wanted).norm() > 0.02 * wanted.norm()
    assert torch.equal(selectively_checkpointed(experts, *call), found[0])
    ahead = all_of(_warm_up.kernels_for(experts, rehearse=integration.rehearse))
    many = [each.repeat(100, 1) for each in call]
    assert ahead.covers(kernels_of(lambda: experts(*many).sum().backward()))


@pytest.mark.parametrize("change", ["hook", "global hook", "forward", "gate"])
def test_experts_run_an_activation_that_a_program_has_changed(device, change, request):
    experts, call = gated_experts(device)
    function = experts.act_fn

    def doubled(module, _arguments, y):
        return 2 * y if module is function else None

    if change == "hook":
        function.register_forward_hook(doubled)
    elif change == "global hook":
        request.addfinalizer(torch.nn.modules.module.register_module_forward_hook(doubled).remove)
    elif change == "forward":
        function.forward = lambda x: 2 * x * x.sigmoid()
    else:
        experts._apply_gate = lambda pre: 2 * type(experts)._apply_gate(experts, pre)
    assert_near(experts(*call), 2 * mixed_exactly(experts, *call))


def test_optimize_covers_experts_alone(device):
    block = kukri.nn.optimize(decoder(device, "Mixtral").model.layers[0].mlp)
    ahead = all_of(_warm_up.kernels_for(block, rehearse=integration.rehearse))
    for count in (1, 13, 222, 3000):
        x = torch.ones(1, count, 64, device=device, dtype=torch.bfloat16, requires_grad=True)
        assert ahead.covers(kernels_of(lambda x=x: block(x).sum().backward()))


def test_optimize_covers_prompts_and_steps_of_any_length(device, capsys):
    model = kukri.nn.optimize(decoder(device))
    kukri.nn.report(model)
    assert [line.split()[:3] for line in capsys.readouterr().out.splitlines()[1:]] == [
        ["kukri", "1", "LlamaAttention"],
        ["kukri", "8", "Linear"],
        ["kukri", "1", "LlamaMLP"],
        ["kukri", "3", "LlamaRMSNorm"],
    ]

    def work():
        for length in (1, 2, 5, 19, 40, 77, 130, 251, 640, 1500):
            ids = torch.ones(2, length, device=device, dtype=torch.long)
            model(ids).logits.float().sum().backward()
            with torch.no_grad():
                model(ids[:, :1], past_key_values=model(ids).past_key_values)

    assert all_of(_warm_up.kernels_for(model, rehearse=integration.rehearse)).covers(kernels_of(work))


def rehearsed(device, window, gradients):
    """A model with Llama's heads, and the kernels that optimize() would compile for its attention."""
    sizes = {"hidden_size": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 64}
    model = switched(attn_implementation="kukri")(decoder(device, "Mistral", sliding_window=window, **sizes))
    with torch.set_grad_enabled(gradients):
        return model, all_of(_warm_up.kernels_for(model, rehearse=integration.rehearse))


@pytest.mark.parametrize("window", [None, 24])
@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_optimize_covers_generate(device, cache, window):
    model, ahead = rehearsed(device, window, False)
    settings = {"max_new_tokens": 2, "cache_implementation": cache, "disable_compile": True}
    if cache == "static":
        settings["max_cache_len"] = 700
    for length, padding, part in itertools.product((3, 19, 140), (0, 1), (None, 70)):
        ids = torch.ones(2, length, device=device, dtype=torch.long)
        ids[0, :padding] = 0
        used = kernels_of(partial(model.generate, ids, attention_mask=ids, prefill_chunk_size=part, **settings))
        assert len(used) > 0
        assert ahead.covers(used)


@pytest.mark.parametrize("window", [None, 24])
def test_optimize_covers_packed_training(device, window):
    model, ahead = rehearsed(device, window, True)
    ids = torch.ones(1, 260, device=device, dtype=torch.long)
    for length in (3, 12, 50, 200):
        places = torch.arange(260, device=device)[None] % length
        used = kernels_of(
            lambda places=places: model(ids, position_ids=places, use_cache=False).logits.sum().backward()
        )
        assert len(used) > 0
        assert ahead.covers(used)


def test_a_compiled_model_with_padding(device):
    torch.compiler.reset()
    ours, theirs = twins(decoder(device), switched(attn_implementation="kukri"))
    ours.compile(backend="aot_eager", fullgraph=True)
    given, real = inputs(device, "left")
    assert_same_step(ours, theirs, lambda model: model(**given, use_cache=False).logits[real])


def test_a_traced_mask_of_booleans_is_not_viewed_as_bytes(device):
    """Inductor cannot lower that view, and some versions of PyTorch do not say that they are compiling."""
    q, keys = torch.ones(2, 2, 9, 32, device=device).bfloat16(), torch.ones(2, 1, 1, 9, device=device).bool()
    traced = make_fx(lambda q, keys: kukri.attention(q, q, q, keys), tracing_mode="fake")(q, keys)
    assert "kukri.attention" in traced.code
    assert "view.dtype" not in traced.code


@pytest.mark.parametrize("kind", ["plain", "right"])
def test_a_position_bias_is_kukris_only_while_it_learns(device, kind):
    config = transformers.T5Config(vocab_size=64, d_model=64, d_kv=32, num_heads=2, num_layers=1, dropout_rate=0)
    model = transformers.T5Model(config).to(device, torch.bfloat16)
    ours, theirs = twins(model)
    _, real = inputs(device, kind)
    x = torch.randn(2, LENGTH, 64, device=device).bfloat16()
    mask = None if kind == "plain" else real[:, None, None].expand(-1, 1, LENGTH, -1)
    for stack in ("encoder", "decoder"):
        layers = [getattr(each, stack).block[0].layer[0].SelfAttention for each in (ours, theirs)]
        learnt = [[layer.relative_attention_bias.weight] for layer in layers]
        results = [layer(x, mask)[0] for layer in layers]
        assert_near(*results)
        assert_near(*(torch.autograd.grad(*each, x)[0] for each in zip(results, learnt, strict=True)), 0.05)
    call = partial(layers[0], x, mask)
    assert len(kernels_of(call)) > len(kernels_of(torch.no_grad()(call)))


@pytest.mark.parametrize("adapter_first", [True, False])
def test_lora_on_gpt2(device, adapter_first):
    peft = pytest.importorskip("peft")
    config = transformers.GPT2Config(vocab_size=64, n_embd=32, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config).to(device, torch.bfloat16).eval()
    if not adapter_first:
        kukri.nn.optimize(model)
    model = peft.get_peft_model(model, peft.LoraConfig(fan_in_fan_out=True))
    if adapter_first:
        kukri.nn.optimize(model)
    assert isinstance(model.base_model.model.transformer.h[0].attn.c_attn.base_layer, kukri.nn.TransposedLinear)
    assert len(kernels_of(lambda: model(inputs(device, "plain")[0]["input_ids"]).logits.sum().backward())) > 0


def test_what_is_saved_loads_without_kukri_and_a_pickle_with_it(tmp_path):
    model = decoder("cpu")
    optimized = kukri.nn.optimize(copy.deepcopy(model))
    optimized.save_pretrained(tmp_path)
    assert "kukri" not in (tmp_path / "config.json").read_text()
    torch.testing.assert_close(
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path).state_dict(), model.state_dict()
    )
    torch.save(optimized, tmp_path / "whole.pt")
    program = "import sys, torch; torch.load(sys.argv[1], weights_only=False)(torch.ones(1, 3).long())"
    subprocess.run([sys.executable, "-c", program, tmp_path / "whole.pt"], check=True)

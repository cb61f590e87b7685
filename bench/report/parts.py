"""The parts of the report: what each runs, and how its output is shown."""

from dataclasses import dataclass
from typing import Literal

MAIN_SUITES = ("large", "medium", "decode", "awkward")
CASES_FILE = "cases.csv"


@dataclass(frozen=True)
class Part:
    """Its commands are for bash, in a folder where `bench/` is the repository's, with the build's programs at hand."""

    name: str
    commands: tuple[str, ...]  # They may hold {seed} and {candidates}.
    # All but `text` show the rows of CASES_FILE, and it quotes what was printed.
    form: Literal["gemm", "conv", "routine", "drawn", "random", "tuned", "text"] = "text"
    peer: str = ""
    ahead: tuple[str, ...] = ()  # These only compile kernels, so they run beside those of other parts.
    # What names the hardware and the libraries: these facts of the machine, or if none, the first line printed.
    facts: tuple[str, ...] = ()
    last_lines: int = 0  # Quote only so many.
    timeout: int = 180


def profiled(name: str, form: Literal["gemm", "conv", "routine"], peer: str, cases: str, rounds: int = 0) -> Part:
    pace = f" --rounds={rounds}" if rounds else ""
    return Part(name, (f"kukri profile {cases}{pace} --output={CASES_FILE}",), form, peer, (f"kukri compile {cases}",))


def gemm_suite(name: str, peer: str = "cuBLASLt") -> Part:
    return profiled(name, "gemm", peer, f"--cases=bench/gemm.csv --suite={name}")


def script(name: str, last_lines: int = 0) -> Part:
    return Part(name, (f"python3 bench/{name}.py",), last_lines=last_lines)


def drawn(name: str, kind: str, peer: str, selection: str = "", rounds: int = 5) -> Part:
    draw = f"python3 bench/drawn_cases.py {kind} --seed={{seed}} > shapes.csv"
    cases = f"--cases=shapes.csv {selection}".strip()
    commands = (draw, f"kukri profile {cases} --rounds={rounds} --output={CASES_FILE}")
    return Part(name, commands, "drawn", peer, ahead=(draw, f"kukri compile {cases}"), timeout=300)


_DRAW = "python3 bench/random_cases.py --seed={seed} --any=200 > shapes.csv"
_MAIN = f"--cases=bench/gemm.csv --suite={','.join(MAIN_SUITES)}"

# In the order in which they run: the headline first, and the longest last.
PARTS = (
    drawn("drawn", "gemm", "cuBLASLt", rounds=15),
    drawn("drawn_routines", "solver", "cuBLAS or cuSOLVER"),
    drawn("drawn_conv", "conv", "cuDNN"),
    *map(gemm_suite, (*MAIN_SUITES, "types", "fp8_blocks", "fused")),
    gemm_suite("overhead", "plain kukri"),
    gemm_suite("grouped", "cuBLASLt loop"),
    gemm_suite("int4", "cuBLASLt bf16"),
    profiled("f32_error", "gemm", "cuBLASLt", "--A=f32 --m=1024 --n=1024 --k=16,256,4096,65536"),
    profiled("mma_sync", "gemm", "cuBLASLt", "--backend=ampere"),
    drawn("drawn_mma_sync", "gemm", "cuBLASLt", "--suite=layers_decode,layers_medium --backend=ampere"),
    *(profiled(name, "conv", "cuDNN", f"--cases=bench/conv.csv --suite={name}", 7) for name in ("conv", "conv_more")),
    *(
        profiled(name, "routine", "cuBLAS or cuSOLVER", f"--cases=bench/solver.csv --suite={name}", 5)
        for name in ("solver", "solver_f32x3", "solver_more")
    ),
    Part(
        "random",
        (_DRAW, f"kukri profile --cases=shapes.csv --rounds=7 --output={CASES_FILE}"),
        "random",
        "cuBLASLt",
        ahead=(_DRAW, "kukri compile --cases=shapes.csv"),
        timeout=300,
    ),
    Part(
        "first_call",
        (
            'export KUKRI_CACHE_DIR="$PWD/empty-cache"',
            'echo "With an empty cache:"; bench_first_call',
            'echo "A second process:"; bench_first_call',
            "rm -r empty-cache",
        ),
        facts=("GPU", "CPU", "NVRTC"),
    ),
    Part("host_cost", ("bench_host_cost",), facts=("GPU", "CPU", "cuBLASLt")),
    Part("cutlass_compat", ("bench_cutlass_compat",), facts=("GPU", "CUDA runtime")),
    Part("grouped_torch", ("python3 bench/grouped.py",)),
    Part("attention_suite", ("python3 bench/attention_suite.py --seed={seed}",), last_lines=6, timeout=300),
    script("int4_floor"),
    script("attention"),
    script("gpt2_step", last_lines=2),
    script("llama_logits"),
    script("resnet50"),
    script("timm_models"),
    script("python_host_cost"),
    Part("compile_time", ("bench/compile_time.sh",)),
    Part(
        "tuned",
        (
            f"kukri tune {_MAIN} --candidates={{candidates}} --output=tuning.json > tune.txt",
            f"kukri profile {_MAIN} --tuning=tuning.json --peer=best --output={CASES_FILE}",
        ),
        "tuned",
        "cuBLASLt's best of 8",
        ahead=(f"kukri compile {_MAIN} --sweep={{candidates}}",),
        timeout=600,
    ),
)

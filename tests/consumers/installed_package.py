"""Uses the Python package as pip installed it, and checks that it takes nothing from a toolkit or the checkout.

With the argument "peers" the extra `profile` is installed too.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import kukri

package, command = Path(kukri.__file__).parent, Path(sys.prefix, "bin", "kukri")
has_peers = sys.argv[1:] == ["peers"]


def output_of(*command):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


def check_libraries(listing):
    paths = set(re.findall(r"/\S*lib(?:cudart|nvrtc|cublas|kukri|fmt|boost)\S*", listing))
    assert paths and all(path.startswith(sys.prefix) for path in paths), paths


def hide_toolkits(folder):
    """Puts a toolkit of broken files ahead of any real one, so that whatever asks for one fails."""
    (folder / "include").mkdir()
    (folder / "include" / "cuda_fp8.h").write_text("#error these headers are not the wheels'\n")
    for name in ("cudart", "nvrtc", "cublas", "cublasLt"):
        (folder / f"lib{name}.so.13").touch()
    os.environ["CUDA_HOME"] = os.environ["LD_LIBRARY_PATH"] = str(folder)


def check_command():
    info = dict(re.findall(r"^(.+?)  +(.*)$", output_of(command, "info"), re.MULTILINE))
    headers = Path(info["Toolkit headers"])
    assert headers.is_relative_to(sys.prefix), "the headers must be those of NVIDIA's wheels"
    version = int(re.search(r"#define CUDART_VERSION +(\d+)", (headers / "cuda_runtime_api.h").read_text())[1])
    assert info["NVRTC"] == f"{version // 1000}.{version % 1000 // 10}", (info, version)
    for peer in ("cuBLASLt", "cuSOLVER"):
        wanted = r"\d+\.\d+\.\d+" if has_peers else r"none: .*pip install 'kukri\[profile\]'"
        assert re.match(wanted, info[peer]) or "built without" in info[peer], info

    # NVRTC compiles for a GPU even where there is none.
    size = ("--m=64", "--n=64", "--k=64")
    output_of(command, "compile", "--arch=90", "--sms=132", *size)
    output_of(command, "layout", "--help")
    output_of(command, "tune", "--help")
    if "GPU 0" in info:
        assert ("no peer" in output_of(command, "profile", *size)) != has_peers
    elif kukri._core.has_emulator:
        output_of(command, "profile", "--device=emu", *size)


assert package.is_relative_to(sys.prefix)
assert (package / "py.typed").is_file() and Path(kukri.include_dir(), "kukri", "gemm.hpp").is_file()
assert not [*package.parent.glob("kukri*/**/libcu*"), *package.parent.glob("kukri*/**/libnv*")]
assert has_peers == any(package.parent.glob("nvidia/**/libcublas*"))
check_libraries(Path("/proc/self/maps").read_text())
check_libraries(output_of("ldd", package / "bin" / "kukri"))

with tempfile.TemporaryDirectory() as decoy:
    hide_toolkits(Path(decoy))
    check_command()
    output_of(sys.executable, "-c", "import kukri")

if kukri._core.has_emulator:
    a = np.arange(12, dtype=np.float32).reshape(3, 4)
    with kukri.emulate():
        np.testing.assert_array_equal(kukri.matmul(a, a.T), a @ a.T)

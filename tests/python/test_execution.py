"""Workspaces, streams, threads and the package's other functions."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import kukri
from frameworks import CuPy, Jax, check, emulator, values


def copied(xp):
    """Hopper's kernels copy a row-major B of bytes into a workspace."""
    m, k, n = (19, 13, 22) if xp.emulated else (1031, 1029, 1027)
    a, b = values(m, k), values(k, n)
    return xp.put(a, "int8"), xp.put(b, "int8"), a @ b


def test_a_call_that_needs_a_workspace(xp):
    a, b, expected = copied(xp)
    assert kukri.prepare_matmul(a, b) == kukri.matmul_workspace(a, b) > 0
    check(xp, kukri.matmul(a, b), expected)


def test_the_callers_workspace(mutable):
    a, b, expected = copied(mutable)
    size = kukri.matmul_workspace(a, b)
    workspace = mutable.put(np.zeros(size), "uint8")
    check(mutable, kukri.matmul(a, b, workspace=workspace), expected)
    assert mutable.get(workspace).any()
    with pytest.raises(ValueError, match=f"needs {size}"):
        kukri.matmul(a, b, workspace=workspace[:16])


def test_execution_settings(xp):
    a, b = values(19, 13), values(13, 21)
    check(xp, kukri.matmul(xp.put(a), xp.put(b), max_sms=2, batch_invariant=True), a @ b)


def test_threads(mutable):
    pairs = [(values(19, 13), values(13, 21)) for _ in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda pair: kukri.matmul(*map(mutable.put, pair)), pairs)
        for (a, b), found in zip(pairs, results, strict=True):
            check(mutable, found, a @ b)


@pytest.mark.own_kernel
def test_preparing_a_range_of_rows(mutable):
    a, b = values(40, 16), values(16, 24)
    rows, weight, wide = mutable.put(a, "float16"), mutable.put(b, "float16"), mutable.dtype("float32")
    kukri.prepare_matmul(rows, weight, min_rows=1, out_dtype=wide)
    kukri.forbid_compiling()
    try:
        for count in (1, 7, 40):
            check(mutable, kukri.matmul(rows[:count], weight, out_dtype=wide), a[:count] @ b)
    finally:
        kukri.forbid_compiling(False)
    with pytest.raises(ValueError, match="min_rows is 41"):
        kukri.prepare_matmul(rows, weight, min_rows=41)


def test_forbid_compiling(mutable, monkeypatch, tmp_path):
    monkeypatch.setenv("KUKRI_CACHE_DIR", str(tmp_path))  # The cache that the tests share may hold any kernel.
    a = mutable.put(values(4, 4))
    kukri.forbid_compiling()
    try:
        with pytest.raises(RuntimeError, match="forbids compiling"):
            kukri.matmul(a.T, a.T, out_dtype=mutable.dtype("float16"))
    finally:
        kukri.forbid_compiling(False)


def test_load_tuning(tmp_path):
    with pytest.raises(ValueError, match=r"missing\.json"):
        kukri.load_tuning(tmp_path / "missing.json")
    kukri.load_tuning(None)


def test_include_dir():
    assert (Path(kukri.include_dir()) / "kukri" / "gemm.hpp").is_file()


def test_the_command():
    done = subprocess.run([sys.executable, "-m", "kukri", "--help"], capture_output=True, text=True, check=True)
    assert "profile" in done.stdout


def test_one_version():
    assert f'\nversion = "{kukri.__version__}"\n' in (Path(__file__).parents[2] / "pyproject.toml").read_text()


def test_no_framework_is_imported_unasked():
    program = "import sys, kukri; print({'torch', 'cupy', 'jax', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_cupy_streams_and_allocator():
    xp = CuPy()
    a, b, expected = copied(xp)
    out = xp.poisoned(*expected.shape)
    kukri.prepare_matmul(a, b, out=out)
    xp.module.cuda.Device().synchronize()
    stream, pool = xp.module.cuda.Stream(non_blocking=True), xp.module.cuda.MemoryPool()
    with xp.module.cuda.using_allocator(pool.malloc):
        kukri.matmul(a, b, out_dtype=out.dtype, stream=stream)
        stream.synchronize()
        assert pool.total_bytes() >= kukri.matmul_workspace(a, b, out=out) + out.nbytes
        # Only work on the current stream ends up in the graph.
        with stream:
            stream.begin_capture()
            kukri.matmul(a, b, out=out)
            graph = stream.end_capture()
    assert np.isnan(xp.get(out)).all()
    graph.launch(stream)
    stream.synchronize()
    check(xp, out, expected)


def test_jax_transformations():
    xp = Jax()
    a, b = values(2, 19, 13), values(13, 21)

    def layer(a, b):
        return kukri.matmul(a + 1, b) * 2

    with emulator() if xp.emulated else xp.module.default_device(None):
        check(xp, xp.module.jit(layer)(xp.put(a), xp.put(b)), (a + 1) @ b * 2)
        check(xp, xp.module.vmap(layer, (0, None))(xp.put(a), xp.put(b)), (a + 1) @ b * 2)
        with pytest.raises(TypeError, match="cannot be written"):
            kukri.matmul(xp.put(a), xp.put(b), out=xp.poisoned(2, 19, 21))

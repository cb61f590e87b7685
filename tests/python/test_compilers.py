"""Compiling in other processes, which needs no GPU."""

import contextlib
import sys

import pytest

from kukri._compilers import CompilerProcesses


@pytest.mark.parametrize("is_python", [True, False])
def test_processes_fill_the_cache_until_one_fails(tmp_path, monkeypatch, is_python):
    monkeypatch.setenv("KUKRI_CACHE_DIR", str(tmp_path))
    if not is_python:
        monkeypatch.setattr(sys, "executable", str(tmp_path / "server"))
    with contextlib.closing(CompilerProcesses()) as processes:
        for source in ("__global__ void a() {}\n", "__global__ void b() {}", "no C++", "__global__ void c() {}"):
            processes.compile(source, 90)
    assert len(list(tmp_path.glob("*.kernel"))) == 2 * is_python

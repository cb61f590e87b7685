#!/usr/bin/env python3
"""Compiles kernels with several CUDA toolkits, and fails where one of them makes slow code, or none.

A kernel fails if it uses local memory, keeps a template argument in memory, has its wgmma serialised, or is a quarter
longer than with another toolkit. A toolkit is a folder that holds NVRTC and CUDA's headers, at any depth.
"""

import argparse
import ctypes
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from elftools.elf.elffile import ELFFile

LONGEST = 1.25
INSTRUCTION_BYTES = 16
FRAME_PADDING = 16


def find(toolkit, pattern):
    return min(toolkit.rglob(pattern), key=lambda path: len(str(path)))


def run_nvrtc(toolkit, headers, source, cubin):
    """Compiles in this process, which a fault of NVRTC may end, and prints the log."""
    ctypes.CDLL(find(toolkit, "libnvrtc-builtins.so*"))  # NVRTC opens it by name.
    nvrtc = ctypes.CDLL(find(toolkit, "libnvrtc.so*"))
    capability = source.suffixes[-2].removeprefix(".sm").replace("90", "90a")
    flags = ["--std=c++20", f"--gpu-architecture=sm_{capability}", "--ptxas-options=-v", f"-I{headers}"]
    flags.append(f"-I{find(toolkit, 'cuda_fp8.h').parent}")
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.read_bytes(), b"kukri.cu", 0, None, None)
    result = nvrtc.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*map(str.encode, flags)))

    def fetch(what):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer.raw

    print(fetch("ProgramLog").rstrip(b"\0").decode())
    cubin.write_bytes(fetch("CUBIN"))
    return result


def command_for(toolkit, headers, source, cubin):
    if re.search(r"\.sm\d+\.cu$", source.name):
        return [sys.executable, __file__, "--nvrtc", toolkit, headers, source, cubin]
    nvcc = find(toolkit, "bin/nvcc")
    return [nvcc, "-std=c++20", "-arch=sm_90a", "-Xptxas=-v", f"-I{headers}", "-cubin", source, "-o", cubin]


def examine(toolkit, options, source):
    """The instructions in a source's kernels, and what is wrong with them."""
    with tempfile.TemporaryDirectory() as scratch:
        cubin = Path(scratch, "kernel.cubin")
        # NVRTC's own cache loses the assembler's log.
        environment = os.environ | {"CUDA_CACHE_DISABLE": "1"}
        done = subprocess.run(
            command_for(toolkit, options.headers, source, cubin),
            capture_output=True,
            text=True,
            env=environment,
            check=False,
        )
        log = done.stdout + done.stderr
        if done.returncode != 0 or "bytes stack frame" not in log:
            return None, [f"did not compile (exit status {done.returncode}):\n{log}"]
        with cubin.open("rb") as file:
            elf = ELFFile(file)
            size = sum(section["sh_size"] for section in elf.iter_sections() if section.name.startswith(".text."))
            symbols = [symbol.name for symbol in elf.get_section_by_name(".symtab").iter_symbols()]
    faults = [
        f"has {frame} bytes of local memory"
        for frame, spills in re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores", log)
        if int(frame) > (int(spills) + FRAME_PADDING if options.may_spill and int(spills) else 0)
    ]
    faults += [f"keeps the template argument {name} in memory" for name in symbols if name.startswith("_ZTA")]
    faults += [line for line in log.splitlines() if re.search("Performance Loss|warning|setmaxnreg.* ignored", line)]
    return size // INSTRUCTION_BYTES, faults


def main():
    if sys.argv[1:2] == ["--nvrtc"]:
        return run_nvrtc(*map(Path, sys.argv[2:]))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--toolkit", type=Path, action="append", required=True)
    parser.add_argument("--headers", type=Path, default=Path(__file__).parents[2] / "include", help="kukri's")
    parser.add_argument("--may-spill", action="store_true", help="allow local memory for registers that do not fit")
    parser.add_argument("sources", type=Path, nargs="+", help="NAME.sm90.cu goes to NVRTC, and any other to nvcc")
    options = parser.parse_args()

    failures = 0
    print(f"{'instructions':36}" + "".join(f"{toolkit.name:>12}" for toolkit in options.toolkit))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = {
            source: [pool.submit(examine, toolkit, options, source) for toolkit in options.toolkit]
            for source in options.sources
        }
        for source, futures in jobs.items():
            results = [future.result() for future in futures]
            print(f"{source.stem:36}" + "".join(f"{length or '-':>12}" for length, _ in results), flush=True)
            shortest = min((length for length, _ in results if length), default=0)
            for toolkit, (length, faults) in zip(options.toolkit, results, strict=True):
                if length and length > LONGEST * shortest:
                    faults.append(f"is {length / shortest:.2f} times as long as with another toolkit")
                for fault in faults:
                    print(f"  error: with {toolkit.name} it {fault}")
                failures += len(faults)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())

"""Loads NVRTC and the CUDA runtime from NVIDIA's wheels, wherever on sys.path those are."""

import contextlib
import ctypes
import sys
from pathlib import Path

# NVRTC opens its builtins by name, and finds them only if they are loaded or on the loader's own path.
_LIBRARIES = ("libcudart.so.13", "libnvrtc.so.13", "libnvrtc-builtins.so.13.*")


def wheel_folders() -> list[Path]:
    folders = (Path(entry, "nvidia", "cu13", "lib") for entry in sys.path)
    return [folder for folder in folders if folder.is_dir()]


def _load() -> None:
    folders = wheel_folders()
    for pattern in _LIBRARIES:
        found = [path for folder in folders for path in folder.glob(pattern)]
        if found:
            # If this fails, the loader looks in its usual folders, or else says what is missing.
            with contextlib.suppress(OSError):
                ctypes.CDLL(str(found[0]))


_load()

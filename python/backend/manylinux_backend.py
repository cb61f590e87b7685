"""The build backend: scikit-build-core's, whose wheel then gets the manylinux tag that auditwheel finds to be true."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename
from scikit_build_core import build
from scikit_build_core.build import *  # The other hooks.

# These come from NVIDIA's own wheels, which the package depends on.
NOT_BUNDLED = ("libcudart.so.*", "libnvrtc.so.*")


def _repaired(wheel: Path, folder: Path) -> Path | None:
    """None if the wheel has no manylinux tag that this machine accepts, as with a compiler newer than its system."""
    exclusions = [f"--exclude={pattern}" for pattern in NOT_BUNDLED]
    command = [sys.executable, "-m", "auditwheel", "repair", *exclusions, f"--wheel-dir={folder}", str(wheel)]
    if subprocess.run(command, check=False).returncode != 0:
        return None
    (repaired,) = folder.glob("*.whl")
    return None if parse_wheel_filename(repaired.name)[3].isdisjoint(sys_tags()) else repaired


def build_wheel(  # type: ignore[no-redef, unused-ignore]
    wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None
) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        plain = Path(scratch, build.build_wheel(scratch, config_settings, metadata_directory))
        wheel = _repaired(plain, Path(scratch, "repaired"))
        if wheel is None:
            print(f"kukri: {plain.name} gets no manylinux tag, and is for this machine alone", file=sys.stderr)
            wheel = plain
        Path(wheel_directory).mkdir(parents=True, exist_ok=True)
        shutil.copy(wheel, wheel_directory)
        return wheel.name

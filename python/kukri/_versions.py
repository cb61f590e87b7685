"""The oldest release of each framework that kukri works with. scripts/setup.sh installs these for the tests."""

import re

# An older PyTorch cannot compile a call. An older JAX aborts on one in a shard_map over only some axes of its mesh.
OLDEST = {"PyTorch": "2.9", "JAX": "0.7"}


def _numbers(version: str) -> tuple[int, ...]:
    """A pre-release or a local build, such as 2.9.0a0+git1234, counts as its release."""
    release = re.match(r"[0-9.]*", version)
    return tuple(int(part) for part in release[0].split(".") if part) if release else ()


def require_supported(framework: str, version: str) -> None:
    oldest = OLDEST[framework]
    if _numbers(version) < _numbers(oldest):
        raise RuntimeError(f"{framework} is version {version}: kukri needs {framework} {oldest} or later")

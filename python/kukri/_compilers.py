"""Fills the kernel cache from other processes.

The threads of one process take turns in NVRTC's front end, which is a fifth of its work.
"""

import contextlib
import json
import queue
import subprocess
import sys
from pathlib import Path

from kukri import _core

_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from kukri._compilers import serve; serve()"


def serve() -> None:
    for line in sys.stdin:
        print(_core.compile_into_cache(*json.loads(line)), flush=True)


class CompilerProcesses:
    """As many as threads use at once. What they fail at is left to the caller's own compiler, which says why."""

    def __init__(self) -> None:
        self._idle: queue.SimpleQueue[subprocess.Popen[str]] = queue.SimpleQueue()
        self._started = contextlib.ExitStack()
        self._work = Path(sys.executable or "").name.startswith("python")  # Python may be part of another program.

    def _take(self) -> subprocess.Popen[str]:
        with contextlib.suppress(queue.Empty):
            return self._idle.get_nowait()
        command = [sys.executable, "-S", "-c", _PROGRAM, *map(str, sys.path)]
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        return self._started.enter_context(process)

    def compile(self, source: str, capability: int) -> None:
        if not self._work:
            return
        answer = ""
        with contextlib.suppress(OSError):
            process = self._take()
            assert process.stdin is not None
            assert process.stdout is not None
            print(json.dumps([source, capability]), file=process.stdin, flush=True)
            answer = process.stdout.readline()
            self._idle.put(process)
        self._work &= answer == "True\n"

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._started.close()

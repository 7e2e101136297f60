"""Starts each contender's process at its best settings, and keeps it stopped between requests."""

import contextlib
import os
import signal
import subprocess
import sys
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from .contenders import Settings

MALLOC_SETTINGS = {
    # Every call allocates its results: without these, it would fault their pages in afresh.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
    # fusegraph asks for huge pages, so the others get them too.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


class WorkerError(Exception):
    """A request failed, or the process ended."""


def environment(settings: Settings, kept_caches: Path | None) -> dict[str, str]:
    """The same for every contender."""
    caches = kept_caches or settings.scratch
    temporary = caches / "tmp"
    temporary.mkdir(parents=True, exist_ok=True)
    variables = {
        "OMP_NUM_THREADS": str(settings.threads),
        "MKL_NUM_THREADS": str(settings.threads),
        "PJRT_NPROC": str(settings.threads),
        # NumPy's own BLAS does nothing here, and needs no pool of threads.
        "OPENBLAS_NUM_THREADS": "1",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "TORCHINDUCTOR_CACHE_DIR": str(caches / "inductor"),
        "TRITON_CACHE_DIR": str(caches / "triton"),
        "CUDA_CACHE_PATH": str(settings.scratch / "cuda"),
        "FUSEGRAPH_COMPILE": "wait",
        "FUSEGRAPH_CACHE_DIR": str(settings.scratch / "fusegraph"),
        # Inductor keeps its precompiled headers here, wherever its cache is.
        "TMPDIR": str(temporary),
        "JAX_ENABLE_COMPILATION_CACHE": "true" if kept_caches else "false",
        "JAX_COMPILATION_CACHE_DIR": str(caches / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    return os.environ | MALLOC_SETTINGS | variables


class Worker:
    """A process that runs only while it answers, so that its threads cannot slow another's."""

    def __init__(
        self, name: str, variables: dict[str, str], log: Path, module: str = "worker"
    ) -> None:
        self.name, self.log = name, log
        self.connection, theirs = Pipe()
        with theirs, log.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-m", f"{__package__}.{module}", str(theirs.fileno())],
                env=variables,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                # A group of its own takes in its compilers. If the driver is killed, the kernel
                # hangs up on a stopped group, and a running worker finds its pipe closed.
                preexec_fn=os.setpgrp,
            )

    @property
    def alive(self) -> bool:
        return self.process.returncode is None

    def send(self, request: str, *arguments: object) -> None:
        self._signal(signal.SIGCONT)
        # If the process has ended, `receive` says so.
        with contextlib.suppress(OSError):
            self.connection.send((request, arguments))

    def receive(self) -> Any:
        try:
            error, value = self.connection.recv()
        except (EOFError, OSError):
            self.close()
            raise WorkerError(f"its process ended; see {self.log}") from None
        self._signal(signal.SIGSTOP)
        if error:
            raise WorkerError(error)
        return value

    def ask(self, request: str, *arguments: object) -> Any:
        self.send(request, *arguments)
        return self.receive()

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        self.process.wait()
        self.connection.close()

    def _signal(self, number: int) -> None:
        # Until the process has been waited for, no other group can have its number.
        if self.alive:
            os.killpg(self.process.pid, number)

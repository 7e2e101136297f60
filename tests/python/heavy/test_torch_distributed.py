"""A compiled model trains under DistributedDataParallel."""

import os
import socket
import subprocess
import sys
from pathlib import Path


def test_two_processes_reach_the_weights_of_one_on_the_whole_batch():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    done = subprocess.run(
        [
            *torchrun,
            "--master-addr=127.0.0.1",
            f"--master-port={port}",
            Path(__file__).with_name("distributed_worker.py"),
        ],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.splitlines()) == ["rank 0 agrees", "rank 1 agrees"]

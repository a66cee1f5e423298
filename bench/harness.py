"""What the benchmarks share: timing, child processes and the table.

Each script runs itself as a child for each peer, so that the parent stays small and no peer warms another's caches.
`cargo xtask bench` sets FATWOOD_BIN (the folder of the built programs) and FATWOOD_SCRATCH.
"""

import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

THREADS = 2
FATWOOD = Path(os.environ["FATWOOD_BIN"], "fatwood")
TIMER = Path(os.environ["FATWOOD_BIN"], "fatwood-bench")
SCRATCH = Path(os.environ["FATWOOD_SCRATCH"])

# Python at its best: cached bytecode, its own choice of BLAS kernels, and a glibc that keeps freed tensors instead of
# faulting them in again on every step.
UNSET = ("PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
NO_TELEMETRY = {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
PLAIN = {key: value for key, value in os.environ.items() if key not in UNSET} | {"no_proxy": "127.0.0.1"} | NO_TELEMETRY
TUNED = PLAIN | {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
    "OMP_NUM_THREADS": str(THREADS),
    "PYTHONPYCACHEPREFIX": str(SCRATCH / "bytecode"),
    "TORCHINDUCTOR_CACHE_DIR": str(SCRATCH / "inductor"),
}


@dataclass
class Finished:
    output: str
    seconds: float
    peak_mib: float


def peak_mib(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))


def accuracy(done: Finished) -> str:
    """The last percentage that a training run printed."""
    return str(re.findall(r"[\d.]+%", done.output)[-1])


def run(*command: object) -> Finished:
    """Runs a fresh process to its end."""
    words, env = [str(word) for word in command], TUNED if command[0] == sys.executable else PLAIN
    with tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        child = subprocess.Popen(words, env=env, stdout=subprocess.PIPE, stderr=errors, text=True)
        assert child.stdout
        output = child.stdout.read()
        _, child.returncode, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        if child.returncode:
            errors.seek(0)
            sys.exit(f"{' '.join(words)} failed:\n{errors.read()}")
    return Finished(output, seconds, peak_mib(usage))


def peer(job: Callable[..., None], *args: object) -> Finished:
    """Runs one of the calling script's functions in a child."""
    return run(sys.executable, "-W", "ignore", sys.argv[0], job.__name__, *args)


def main(compare: Callable[[], None], jobs: Sequence[Callable[..., None]]) -> None:
    """Compares, or in a child does the job that `peer` asked for."""
    SCRATCH.mkdir(parents=True, exist_ok=True)
    if sys.argv[1:]:
        {job.__name__: job for job in jobs}[sys.argv[1]](*sys.argv[2:])
    else:
        compare()


def seconds_per_call(call: Callable[[], object], windows: int = 7) -> float:
    """The median over windows of at least 0.2 s, after a warm-up. `src/timing.rs` does the same."""
    call()
    timings = []
    for _ in range(windows):
        began, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < 0.2:
            call()
            calls += 1
        timings.append(elapsed / calls)
    return statistics.median(timings)


def in_turns(contenders: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Each contender's median. They take turns, so that a slow spell of the machine hits them all."""
    figures = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(figure[name] for figure in figures) for name in contenders}


def table(title: str, rows: Sequence[Sequence[str]]) -> None:
    """Prints Markdown; the first row is the header."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"\n{title}\n")
    for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)), "|", flush=True)

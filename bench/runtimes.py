"""The two ONNX runtimes in Rust, on what `fatwood hub load` exports: rten, which fatwood uses, and tract.

tract runs through its makers' Python package, which has one thread. Its answer is checked here, and `hub load`
has checked that of rten.
"""

import os
import sys
from functools import partial

from harness import FATWOOD, PLAIN, SCRATCH, THREADS, TIMER, in_turns, main, peer, run, seconds_per_call, table

REPO = "tests/fixtures/onnx/repo"
ENTRIES = ["mobilenet_v3_small", "efficientnet_b0", "convnext_tiny", "lraspp_mobilenet_v3_large"]
SHAPE = (1, 3, 224, 224)


def with_tract(file: str) -> None:
    import numpy as np
    import onnxruntime
    import tract

    model, image = tract.onnx().load(file), np.random.default_rng(0).standard_normal(SHAPE, np.float32)
    model.set_input_fact(0, ",".join([*map(str, SHAPE), "f32"]))
    model.set_output_fact(0, None)
    runner, judge = model.into_model().into_runnable(), onnxruntime.InferenceSession(file)
    wanted = judge.run(None, {judge.get_inputs()[0].name: image})[0]
    del judge
    assert np.abs(runner.run([image])[0].to_numpy() - wanted).max() < 1e-3 * np.abs(wanted).max()
    print(seconds_per_call(lambda: runner.run([image]), 3))


def with_onnxruntime(file: str) -> None:
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    runner = onnxruntime.InferenceSession(file, options)
    inputs = {runner.get_inputs()[0].name: np.ones(SHAPE, np.float32)}
    print(seconds_per_call(lambda: runner.run(None, inputs), 3))


def compare() -> None:
    PLAIN.update(FATWOOD_PYTHON=sys.executable, TORCH_HOME=os.fspath(SCRATCH / "torch"))
    lines = []
    for entry in ENTRIES:
        file = run(FATWOOD, "hub", "load", REPO, entry, "--trust-repo").output.strip()
        jobs = {
            "tract, 1 thread": partial(peer, with_tract, file),
            "rten, 1": partial(run, TIMER, "onnx", file, 1),
            f"rten, {THREADS}": partial(run, TIMER, "onnx", file, THREADS),
            f"ONNX Runtime, {THREADS}": partial(peer, with_onnxruntime, file),
        }
        times = in_turns({name: partial(lambda job: float(job().output), job) for name, job in jobs.items()}, 3)
        lines.append([entry, *(f"{1e3 * seconds:.1f}" for seconds in times.values())])
    table("Milliseconds for one picture of 224×224", [["Model", *times], *lines])


if __name__ == "__main__":
    main(compare, [with_tract, with_onnxruntime])

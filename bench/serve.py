"""`fatwood serve` beside FastAPI with ONNX Runtime and Pillow: resnet18 on scikit-learn's two photos, over loopback.

The servers and the client share two cores. Each of FastAPI's workers has a port of its own and an equal share of the
connections, as behind a perfect load balancer. Its best number of workers is found first, and then takes turns with
fatwood. Every answer is checked against `fatwood predict`.
"""

import asyncio
import io
import json
import os
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

import hub
from harness import FATWOOD, PLAIN, SCRATCH, THREADS, TUNED, main, peer, run, table

MODEL = f"hf:{hub.MODEL}"
PHOTOS = [SCRATCH / "china.jpg", SCRATCH / "flower.jpg"]
CONNECTIONS, BUSY_REQUESTS, LONE_REQUESTS, TURNS = 32, 256, 80, 5
# Workers, and ONNX Runtime's threads in each.
SETUPS = [(1, THREADS), (THREADS, 1), (THREADS + 1, 1), (2 * THREADS, 1)]


def prepare() -> None:
    from importlib.resources import files

    for photo in PHOTOS:
        if not photo.exists():
            photo.write_bytes(files("sklearn.datasets.images").joinpath(photo.name).read_bytes())
    if not hub.ONNX.exists():
        hub.export()


def fastapi_worker(threads: str) -> None:
    import socket

    import fastapi
    import numpy as np
    import uvicorn
    from PIL import Image, ImageOps

    session, app = hub.session(int(threads)), fastapi.FastAPI()

    @app.post("/predict")
    async def predict(request: fastapi.Request) -> fastapi.Response:
        image = Image.open(io.BytesIO(await request.body()))
        ImageOps.exif_transpose(image, in_place=True)
        probs = hub.probabilities(session, image if image.mode == "RGB" else image.convert("RGB"))
        top = [{"index": int(index), "prob": float(probs[index])} for index in np.argsort(-probs)[:5]]
        return fastapi.responses.JSONResponse({"top": top})

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"serving at 127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, loop="uvloop", http="httptools", log_level="warning")).run([listener])


@contextmanager
def server(*command: object) -> Iterator[tuple[Popen[str], int]]:
    """A process that prints its address, and its port."""
    env = TUNED if command[0] == sys.executable else PLAIN
    with Popen([str(word) for word in command], env=env, stdout=PIPE, text=True) as child:
        assert child.stdout
        try:
            yield child, int(child.stdout.readline().rpartition(":")[2])
        finally:
            child.terminate()


def head(size: int, path: str = "/predict", headers: str = "") -> bytes:
    return f"POST {path} HTTP/1.1\r\nHost: bench\r\n{headers}Content-Length: {size}\r\n\r\n".encode()


async def reply(reader: asyncio.StreamReader) -> tuple[int, bytes]:
    lines = (await reader.readuntil(b"\r\n\r\n")).lower()
    size = int(lines.partition(b"content-length:")[2].partition(b"\r")[0])
    return int(lines[9:12]), await reader.readexactly(size)


def predicted(photos: list[Path]) -> list[Any]:
    """What the command says of each."""
    lines = run(FATWOOD, "predict", "--model", MODEL, "--json", *photos).output.splitlines()
    return [json.loads(line) for line in lines]


async def load(ports: list[int], connections: int, requests: int, wanted: list[Any]) -> list[float]:
    """Each request's seconds. A connection sends its next one as soon as it has an answer."""
    messages = [head(photo.stat().st_size) + photo.read_bytes() for photo in PHOTOS]
    seconds = []

    async def client(number: int) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", ports[number % len(ports)])
        for turn in range(requests // connections):
            photo = (number + turn) % len(PHOTOS)
            began = time.perf_counter()
            writer.write(messages[photo])
            _, body = await reply(reader)
            seconds.append(time.perf_counter() - began)
            got, best = json.loads(body)["top"][0], wanted[photo]["top"][0]
            assert got["index"] == best["index"] and abs(got["prob"] - best["prob"]) < 0.02, (got, best)
        writer.close()

    await asyncio.gather(*map(client, range(connections)))
    return seconds


def compare() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    peer(prepare)
    wanted = predicted(PHOTOS)

    def rate(ports: list[int], requests: int = BUSY_REQUESTS) -> float:
        began = time.perf_counter()
        return len(asyncio.run(load(ports, CONNECTIONS, requests, wanted))) / (time.perf_counter() - began)

    with ExitStack() as stack:

        def start(count: int, *command: object) -> list[int]:
            ports = [stack.enter_context(server(*command))[1] for _ in range(count)]
            rate(ports, CONNECTIONS)
            return ports

        ours = start(1, FATWOOD, "serve", "--model", MODEL, "--threads", THREADS, "--port", 0)
        worker = [sys.executable, sys.argv[0], fastapi_worker.__name__]
        peers = {f"FastAPI, {count} × {threads} threads": start(count, *worker, threads) for count, threads in SETUPS}
        trials = {name: rate(ports, BUSY_REQUESTS // 2) for name, ports in peers.items()}
        table("FastAPI's workers", [["", "Requests a second"], *([name, f"{it:.1f}"] for name, it in trials.items())])

        # A lone client is served soonest by one worker with all threads.
        names = dict.fromkeys([max(trials, key=lambda name: trials[name]), next(iter(peers))])
        servers = {"fatwood": ours} | {name: peers[name] for name in names}
        rates: dict[str, list[float]] = {name: [] for name in servers}
        seconds: dict[str, list[float]] = {name: [] for name in servers}
        for _ in range(TURNS):
            for name, ports in servers.items():
                rates[name].append(rate(ports))
                seconds[name] += asyncio.run(load(ports, 1, LONE_REQUESTS, wanted))

    rows = [["", f"Requests a second at {CONNECTIONS}", "Median ms at 1", "99th percentile"]]
    for name in servers:
        percentiles = statistics.quantiles(seconds[name], n=100)
        figures = statistics.median(rates[name]), 1e3 * percentiles[49], 1e3 * percentiles[98]
        rows.append([name, *(f"{figure:.1f}" for figure in figures)])
    table("resnet18 on JPEGs of 640×427, by the number of connections", rows)


if __name__ == "__main__":
    main(compare, [prepare, fastapi_worker])

"""Ten minutes at four times what `fatwood serve` can answer, a fifth of it garbage, oversized or stalled.

The server has resnet18 on one thread, and its default limits. Requests arrive at random, each on a new connection,
whether or not the earlier ones were answered. Each good one has a name of its own and one of 64 pictures, and its
answer must have that name and what `fatwood predict` says of that picture. At the end, SIGTERM must give the status 0.
"""

import asyncio
import itertools
import json
import os
import random
import struct
import time
import zlib
from collections import Counter, deque
from subprocess import Popen, check_output
from typing import Any

import serve
from harness import FATWOOD, SCRATCH, main, peer, table
from serve import head, reply

SECONDS = float(os.environ.get("FATWOOD_SECONDS", 600))
TIMES = 4
# Memory is reported for so many parts of the time.
PARTS = 10
# The capacity is that over so many answers, as a shared machine's speed drifts.
WINDOW = 64
CROPS = [SCRATCH / "crops" / f"{number}.jpg" for number in range(64)]
FORM = "Content-Type: multipart/form-data; boundary=EDGE-OF-THE-FORM\r\n"


def prepare() -> None:
    from PIL import Image

    serve.prepare()
    CROPS[0].parent.mkdir(exist_ok=True)
    rng = random.Random(0)
    for number, path in enumerate(CROPS):
        box = rng.randrange(200), rng.randrange(130), rng.randrange(400, 640), rng.randrange(290, 427)
        Image.open(serve.PHOTOS[number % 2]).crop(box).save(path, quality=90)


def form(name: str, picture: bytes) -> bytes:
    start = f'--EDGE-OF-THE-FORM\r\nContent-Disposition: form-data; name="file"; filename="{name}"\r\n\r\n'
    body = start.encode() + picture + b"\r\n--EDGE-OF-THE-FORM--\r\n"
    return head(len(body), headers=FORM) + body


def huge_png() -> bytes:
    """One that claims 20,000 × 20,000 pixels."""
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 20_000, 20_000, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(bytes(999))]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def bad_requests(photo: bytes) -> dict[str, tuple[bytes, int]]:
    """Each kind's bytes, and the status that it must get unless the queue is full."""
    noise = random.Random(0).randbytes(50_000)
    return {
        "Random bytes for a picture": (form("noise", noise), 400),
        "Half a JPEG": (form("half", photo[: len(photo) // 2]), 400),
        "Random bytes for tensors": (head(len(noise), "/v2/models/bench/infer") + noise, 400),
        "Not HTTP": (b"\0" + noise[:500], 400),
        "Too many bytes": (head(100 << 20) + bytes(200_000), 413),
        "Too many pixels": (form("huge", huge_png()), 413),
        "Stalled in its headers": (head(9)[:30], 408),
        "Stalled in its body": (form("stalled", photo)[:-1000], 408),
    }


class Trial:
    def __init__(self, child: Popen[str], port: int) -> None:
        self.child, self.port = child, port
        self.pictures = [path.read_bytes() for path in CROPS]
        self.wanted = serve.predicted(CROPS)
        self.bad = bad_requests(self.pictures[0])
        self.counts: Counter[tuple[str, int]] = Counter()
        self.answered: deque[float] = deque(maxlen=WINDOW)
        self.mib: list[list[float]] = [[] for _ in range(PARTS)]
        assert sum(self.is_right(one, other) for one in self.wanted for other in self.wanted) == len(CROPS)

    @staticmethod
    def is_right(answer: Any, wanted: Any) -> bool:
        return all(abs(a["prob"] - b["prob"]) < 1e-4 for a, b in zip(answer["top"], wanted["top"], strict=True))

    async def ask(self, message: bytes) -> tuple[int, bytes]:
        """The status is 0 if the connection ends with no answer."""
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            try:
                writer.write(message)
                return await reply(reader)
            finally:
                writer.close()
        except (ConnectionError, asyncio.IncompleteReadError):
            return 0, b""

    async def good(self, number: int) -> None:
        name, crop = f"{number}.jpg", number % len(CROPS)
        status, body = await self.ask(form(name, self.pictures[crop]))
        answer = json.loads(body) if status == 200 else None
        if answer:
            self.answered.append(time.monotonic())
        is_own = not answer or answer["input"] == name and self.is_right(answer, self.wanted[crop])
        self.counts["A photo" if is_own else "A photo, with another's answer", status] += 1

    async def send_bad(self, kind: str) -> None:
        self.counts[kind, (await self.ask(self.bad[kind][0]))[0]] += 1

    async def warm_up(self) -> None:
        self.answered.append(time.monotonic())
        await asyncio.gather(*map(self.good, range(WINDOW)))
        self.counts.clear()

    def capacity(self) -> float:
        """Answers a second, of late. The queue is never empty, so the server can do no more."""
        return len(self.answered) / (time.monotonic() - self.answered[0])

    def weigh(self, elapsed: float) -> None:
        kib = int(check_output(["ps", "-o", "rss=", "-p", str(self.child.pid)]))
        self.mib[int(PARTS * elapsed / SECONDS)].append(kib / 1024)

    async def flood(self) -> None:
        await self.warm_up()
        rng = random.Random(0)
        began = due = weighed = time.monotonic()
        numbers = itertools.count()
        async with asyncio.TaskGroup() as tasks:
            while (now := time.monotonic()) < began + SECONDS:
                is_bad = rng.random() < 0.2
                tasks.create_task(self.send_bad(rng.choice(list(self.bad))) if is_bad else self.good(next(numbers)))
                if now > weighed + 2:
                    self.weigh(now - began)
                    weighed = now
                due += rng.expovariate(TIMES * self.capacity())
                await asyncio.sleep(due - time.monotonic())


def compare() -> None:
    peer(prepare)
    flags = ["--model", serve.MODEL, "--name", "bench", "--threads", 1, "--port", 0]
    with serve.server(FATWOOD, "serve", *flags) as (child, port):
        trial = Trial(child, port)
        asyncio.run(trial.flood())
        assert child.poll() is None, "the server has ended"
    rows = [[kind, str(status), str(count)] for (kind, status), count in sorted(trial.counts.items())]
    title = f"{trial.counts.total()} requests in {SECONDS:.0f} s; exit status {child.returncode}"
    table(title, [["Request", "Status", "Count"], *rows])
    parts = [f"{(part + 1) * SECONDS / PARTS:.0f} s" for part in range(PARTS)]
    table("The most resident MiB, up to", [parts, [f"{max(part, default=0):.0f}" for part in trial.mib]])
    allowed = {"A photo": 200} | {kind: status for kind, (_, status) in trial.bad.items()}
    assert child.returncode == 0 and all(status in (allowed.get(kind), 503) for kind, status in trial.counts)


if __name__ == "__main__":
    main(compare, [prepare])

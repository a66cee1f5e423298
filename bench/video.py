"""Reading and writing video: fatwood beside torchcodec, decord, PyAV, OpenCV and the ffmpeg command.

The clips are 300 frames of H.264 with B-frames and key frames at 0 and 250: a drifting, turning landscape with two
moving objects and grain. Each figure is the best of three runs in a fresh process. Opening the file is timed, and
importing a library is not. Set FATWOOD_BENCH_ONLY to a pattern such as `720p (middle|write)` to run fewer rows.

When resizing, fatwood, torchcodec and OpenCV give F.interpolate's numbers; the others use FFmpeg's scaler.
"""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from harness import SCRATCH, THREADS, TIMER, main, peer, run, table

CLIPS = {"720p": (720, 1280), "1080p": (1080, 1920)}
FRAMES, JPEGS, WRITTEN, SIDE, RUNS = 300, 64, 48, 224, 3
PICKS: dict[str, Sequence[int]] = {
    "whole": range(FRAMES),
    "whole-224": range(FRAMES),
    "middle-16": range(FRAMES // 2 - 8, FRAMES // 2 + 8),
    "spread-16": [round(i * (FRAMES - 1) / 15) for i in range(16)],
}
READERS = ["torchcodec", "decord", "PyAV", "OpenCV"]
PEERS = {
    "whole": ["ffmpeg", *READERS],
    "whole-224": ["torchcodec-scaler", *READERS],
    "middle-16": ["ffmpeg", *READERS],
    "spread-16": READERS,
    "jpeg-64": ["torchcodec", "OpenCV"],
    "write-48": ["ffmpeg", "torchcodec", "PyAV"],  # OpenCV's wheel has no H.264 encoder
}
Job = Callable[[], Any]


def ffmpeg(*args: object, data: bytes = b"") -> bytes:
    command = ["ffmpeg", "-v", "error", "-y", *map(str, args)]
    return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout


def prepare(name: str) -> None:
    import numpy as np

    (h, w), clip = CLIPS[name], SCRATCH / f"{name}.mp4"
    big_h, big_w = h * 3 // 2, w * 3 // 2
    radius = np.hypot(np.fft.fftfreq(big_h)[:, None], np.fft.rfftfreq(big_w)) + 2e-3
    noise = np.random.default_rng(0).normal(size=(3, big_h, big_w))
    field = np.fft.irfft2(np.fft.rfft2(noise) / radius ** np.array([1.25, 1.8, 1.8])[:, None, None])
    field *= np.array([40, 14, 14])[:, None, None] / field.std(axis=(1, 2), keepdims=True)
    graph = (
        f"format=yuv420p,loop={FRAMES}:1,split=3[a][b][c];"
        f"[a]crop={w * 9 // 8}:{h * 9 // 8}:'(iw-ow)*n/{FRAMES}':'(ih-oh)*(1+sin(t/2))/2',"
        f"rotate='0.03*sin(t)':{w}:{h}[back];"
        f"[b]crop={w // 4}:{h // 2}:0:0,negate[one];[c]crop={w // 5}:{h // 4},vflip[two];"
        "[back][one]overlay='(W-w)*(1+sin(t*0.7))/2':'H/3'[mid];"
        "[mid][two]overlay='(W-w)*(1+cos(t))/2':'(H-h)*(1+sin(t*1.3))/2',noise=c0s=3:c0f=t"
    )
    ffmpeg("-f", "rawvideo", "-pix_fmt", "yuv444p", "-s", f"{big_w}x{big_h}", "-r", 24, "-i", "-",
           "-filter_complex", graph, "-frames:v", FRAMES, "-c:v", "libx264", "-preset", "faster", "-crf", 23,
           "-g", 250, "-bf", 3, "-sc_threshold", 0, "-pix_fmt", "yuv420p", clip,
           data=(field + 128).clip(16, 235).astype(np.uint8).tobytes())  # fmt: skip
    clip.with_suffix("").mkdir(exist_ok=True)
    ffmpeg("-i", clip, "-frames:v", JPEGS, "-q:v", 3, clip.with_suffix("") / "%03d.jpg")
    ffmpeg("-i", clip, "-frames:v", WRITTEN, clip.with_suffix(".y4m"))
    ffmpeg("-stream_loop", 9, "-i", clip, "-c", "copy", SCRATCH / f"{name}-long.mp4")


def read_job(name: str, row: str, clip: Path) -> Job:
    if name == "ffmpeg":
        return lambda: ffmpeg("-threads", THREADS, "-i", clip, "-frames:v", PICKS[row][-1] + 1, "-f", "null", "-")

    import numpy as np

    picks, small, path = PICKS[row], row == "whole-224", str(clip)

    def collect(frames: Iterator[Any]) -> Any:
        shape, dtype = ((3, SIDE, SIDE), np.float32) if small else ((*CLIPS[clip.stem], 3), np.uint8)
        out = np.empty((len(picks), *shape), dtype)
        for slot, frame in zip(out, frames, strict=True):
            if small:
                np.divide(frame.transpose(2, 0, 1), np.float32(255), out=slot)
            else:
                slot[...] = frame
        return out

    if name.startswith("torchcodec"):
        import torch
        from torch.nn.functional import interpolate
        from torchcodec.decoders import VideoDecoder
        from torchcodec.transforms import Resize

        transforms = [Resize((SIDE, SIDE))] if name == "torchcodec-scaler" else None

        def with_torchcodec() -> Any:
            video = VideoDecoder(path, num_ffmpeg_threads=THREADS, transforms=transforms)
            if transforms:
                return video[:].contiguous() / 255
            if small:
                return torch.cat([interpolate(video[i][None], SIDE, mode="bilinear").contiguous() for i in picks]) / 255
            return video.get_frames_at(list(picks)).data

        return with_torchcodec

    if name == "decord":
        import decord

        def with_decord() -> Any:
            video = decord.VideoReader(path, num_threads=THREADS, **({"width": SIDE, "height": SIDE} if small else {}))
            if row.startswith("whole"):  # get_batch would hold the clip twice
                return collect(video.next().asnumpy() for _ in picks)
            return video.get_batch(list(picks)).asnumpy()

        return with_decord

    if name == "OpenCV":
        import cv2

        cv2.setNumThreads(THREADS)

        def with_opencv() -> Iterator[Any]:
            video, at = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, THREADS]), 0
            for pick in picks:
                for _ in range(pick - at):  # faster than setting CAP_PROP_POS_FRAMES
                    video.grab()
                frame, at = video.read()[1], pick + 1
                yield cv2.cvtColor(cv2.resize(frame, (SIDE, SIDE)) if small else frame, cv2.COLOR_BGR2RGB)

        return lambda: collect(with_opencv())

    import av

    def with_pyav() -> Iterator[Any]:
        with av.open(path) as file:
            stream = file.streams.video[0]
            stream.thread_type, stream.thread_count = "AUTO", THREADS
            scaler, side = av.video.reformatter.VideoReformatter(), SIDE if small else None
            for index, frame in zip(range(picks[-1] + 1), file.decode(stream), strict=False):
                if index in picks:
                    yield scaler.reformat(frame, side, side, "rgb24").to_ndarray()

    return lambda: collect(with_pyav())


def jpeg_job(name: str, _: str, clip: Path) -> Job:
    paths, shape = sorted(map(str, clip.with_suffix("").glob("*.jpg"))), (JPEGS, 3, *CLIPS[clip.stem])
    if name == "OpenCV":
        from concurrent.futures import ThreadPoolExecutor

        import cv2
        import numpy as np

        def load(path: str, slot: Any) -> None:
            np.divide(cv2.imread(path, cv2.IMREAD_COLOR_RGB).transpose(2, 0, 1), np.float32(255), out=slot)

        def with_opencv() -> Any:
            out = np.empty(shape, np.float32)
            with ThreadPoolExecutor(THREADS) as pool:
                list(pool.map(load, paths, out))
            return out

        return with_opencv

    import torch
    from torchcodec.decoders import decode_jpeg

    def with_torchcodec() -> Any:
        out = torch.empty(shape)
        for path, slot in zip(paths, out, strict=True):
            slot.copy_(decode_jpeg(path)).div_(255)
        return out

    return with_torchcodec


def write_job(name: str, _: str, clip: Path) -> Job:
    (h, w), out = CLIPS[clip.stem], str(SCRATCH / "written.mp4")
    if name == "ffmpeg":
        return lambda: ffmpeg("-i", clip.with_suffix(".y4m"), "-c:v", "libx264", "-crf", 23, "-threads", THREADS, out)

    import torch

    raw = bytearray(ffmpeg("-i", clip, "-frames:v", WRITTEN, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"))
    video = torch.frombuffer(raw, dtype=torch.uint8).view(-1, h, w, 3).permute(0, 3, 1, 2).contiguous() / 255
    if name == "torchcodec":
        from torchcodec.encoders import VideoEncoder

        return lambda: VideoEncoder((video * 255).byte(), frame_rate=24).to_file(
            out, codec="libx264", pixel_format="yuv420p", crf=23, extra_options={"threads": THREADS}
        )

    import av

    def with_pyav() -> None:
        with av.open(out, "w") as file:
            stream = file.add_stream("libx264", 24, {"crf": "23"}, width=w, height=h, pix_fmt="yuv420p")
            stream.thread_type, stream.thread_count = "FRAME", THREADS
            for frame in video:
                pixels = (frame * 255).byte().permute(1, 2, 0).contiguous().numpy()
                file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
            file.mux(stream.encode())

    return with_pyav


def measure(name: str, row: str, clip: str) -> None:
    job, timings = {"jpeg-64": jpeg_job, "write-48": write_job}.get(row, read_job)(name, row, Path(clip)), []
    for _ in range(RUNS):
        began = time.perf_counter()
        result = job()
        timings.append(time.perf_counter() - began)
        del result
    print(min(timings))


def ours(row: str, clip: Path, picks: Sequence[int], runs: int = RUNS) -> tuple[float, str]:
    """The seconds, and the MiB that the process held at its peak beside the array."""
    path = clip.with_suffix("") if row == "jpeg-64" else clip
    done = run(TIMER, "video", row, path, ",".join(map(str, picks)), runs, SCRATCH / "written.mp4")
    array_bytes, seconds = map(float, done.output.split())
    return seconds, f"{done.peak_mib - array_bytes / (1 << 20):.0f}"


def compare() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    wanted = re.compile(os.environ.get("FATWOOD_BENCH_ONLY", "")).search
    for size in CLIPS:
        clip, long = SCRATCH / f"{size}.mp4", SCRATCH / f"{size}-long.mp4"
        if not long.exists():
            peer(prepare, size)
        rows = [["Row", "fatwood", "Fastest peer", "Ratio", "ffmpeg alone", "MiB beside the array", "Other peers"]]
        for row in (row for row in PEERS if wanted(f"{size} {row}")):
            seconds, extra = ours(row, clip, PICKS.get(row, range(JPEGS if row == "jpeg-64" else WRITTEN)))
            times = {name: float(peer(measure, name, row, clip).output) for name in PEERS[row]}
            floor = f"{times.pop('ffmpeg'):.2f}" if "ffmpeg" in times else ""
            best, *others = [f"{times[name]:.2f} ({name})" for name in sorted(times, key=times.__getitem__)]
            rows.append(
                [row, f"{seconds:.2f}", best, f"{min(times.values()) / seconds:.2f}×", floor, extra, ", ".join(others)]
            )
        for row in (row for row in ("whole-224", "spread-16") if wanted(f"{size} {row} long")):
            picks = range(10 * FRAMES) if row == "whole-224" else [10 * pick for pick in PICKS[row]]
            seconds, extra = ours(row, long, picks, 1)
            rows.append([f"{row}, 10× as long", f"{seconds:.2f}", "", "", "", extra, ""])
        table(f"Seconds at {size}, {THREADS} threads", rows)


if __name__ == "__main__":
    main(compare, [prepare, measure])

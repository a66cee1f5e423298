"""Labelling every frame of a 720p clip with resnet18, as a whole process."""

import hub
import video
from harness import FATWOOD, SCRATCH, THREADS, in_turns, main, peer, run, table

CLIP = SCRATCH / "720p.mp4"


def prepare() -> None:
    hub.export()
    video.prepare("720p")


def with_onnxruntime() -> None:
    import av

    with av.open(CLIP) as container:
        hub.label(frame.to_image() for frame in container.decode(video=0))


def compare() -> None:
    peer(prepare)
    ours = [FATWOOD, "predict", "--model", f"hf:{hub.MODEL}", "--threads", THREADS, CLIP]
    jobs = {"fatwood": lambda: run(*ours).seconds, "ONNX Runtime and PyAV": lambda: peer(with_onnxruntime).seconds}
    times = in_turns(jobs, 3)
    rows = [[name, f"{seconds:.2f}", f"{seconds / times['fatwood']:.2f}×"] for name, seconds in times.items()]
    table(f"Whole process: label {video.FRAMES} frames of 720p", [["", "Seconds", "Over fatwood"], *rows])


if __name__ == "__main__":
    main(compare, [prepare, with_onnxruntime])

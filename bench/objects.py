"""Object ids: fatwood's box tracker beside supervision's ByteTrack, on the same boxes.

In a scene, objects enter at the edges and cross near the middle on curving paths. The simulated detector sees what a
renderer would show: its score falls as nearer objects cover one, and it misses some, jitters, and gives false alarms.
A switch is counted as in CLEAR MOT: an object's box has another id than the last one that it had.
"""

from dataclasses import dataclass

import numpy as np
from harness import SCRATCH, TIMER, main, run, table

FRAMES, SEEDS, THRESHOLD = 200, 10, 0.35
SIZE = np.array([640, 480])


@dataclass
class Scene:
    objects: int
    speed: float  # pixels a frame
    missed: float
    jitter: float  # as a share of a box's size


SCENES = {
    "8 objects": Scene(8, 3, 0.1, 0.02),
    "25 objects": Scene(25, 3, 0.1, 0.03),
    "12 fast ones": Scene(12, 10, 0.1, 0.03),
    "12, a third missed": Scene(12, 4, 0.33, 0.06),
}


def paths(scene: Scene, random: np.random.Generator) -> np.ndarray:
    """Frames, objects from far to near, and x0, y0, x1, y1."""
    times = np.arange(FRAMES)[:, None] - random.uniform(0.3, 0.7, scene.objects) * FRAMES
    heading = random.uniform(0, 2 * np.pi, scene.objects) + random.normal(0, 0.02, times.shape).cumsum(0)
    speed = scene.speed * random.uniform(0.5, 1.5, scene.objects)
    centres = (np.dstack([np.cos(heading), np.sin(heading)]) * speed[:, None]).cumsum(0)
    centres -= centres[np.abs(times).argmin(0), np.arange(scene.objects)]
    centres += SIZE / 2 + random.normal(0, 50, (scene.objects, 2))
    sizes = random.uniform([25, 50], [55, 110], (scene.objects, 2)) * np.exp(0.001 * times)[..., None]
    return np.dstack([centres - sizes / 2, centres + sizes / 2])


def detect(scene: Scene, random: np.random.Generator) -> np.ndarray:
    """Rows of frame, x0, y0, x1, y1, score, and the object or -1."""
    rows = []
    for frame, boxes in enumerate(paths(scene, random)):
        owners = np.full(SIZE // 2, -1)
        for number, (x0, y0, x1, y1) in enumerate((boxes // 2).clip(0).astype(int)):
            owners[x0:x1, y0:y1] = number
        for number, box in enumerate(boxes):
            size = box[2:] - box[:2]
            shown = 4 * (owners == number).sum() / size.prod()
            if shown > 0.25 and random.random() > scene.missed:
                corners = (box + random.normal(0, scene.jitter, 4) * np.tile(size, 2)).clip(0, np.tile(SIZE, 2))
                rows.append([frame, *corners, np.clip(shown - 0.1 + random.normal(0, 0.08), 0.11, 0.99), number])
        if random.random() < 0.3:
            corner = random.uniform(0, SIZE - 60)
            rows.append([frame, *corner, *(corner + random.uniform(20, 60, 2)), random.uniform(0.1, 0.5), -1])
    found = np.array(rows, np.float32)
    return found[(found[:, 3:5] - found[:, 1:3] > 2).all(1)]


def fatwood(rows: np.ndarray) -> np.ndarray:
    np.save(SCRATCH / "boxes.npy", rows[:, :6].copy())
    run(TIMER, "ids", SCRATCH / "boxes.npy", THRESHOLD, SCRATCH / "ids.npy")
    return np.load(SCRATCH / "ids.npy")


def byte_track(rows: np.ndarray) -> np.ndarray:
    """With its defaults, which start tracks at the same THRESHOLD."""
    import supervision

    tracker, ids = supervision.ByteTrack(), np.zeros(len(rows), int)
    for frame in range(FRAMES):
        picked = np.flatnonzero(rows[:, 0] == frame)
        boxes = supervision.Detections(rows[picked, 1:5], confidence=rows[picked, 5], data={"row": picked})
        if len(tracked := tracker.update_with_detections(boxes)):
            ids[tracked.data["row"]] = tracked.tracker_id
    return ids


def switches(rows: np.ndarray, ids: np.ndarray) -> int:
    objects = np.unique(rows[rows[:, 6] >= 0, 6])
    return sum(int(np.count_nonzero(np.diff(ids[(rows[:, 6] == number) & (ids > 0)]))) for number in objects)


def compare() -> None:
    trackers = {"ByteTrack": byte_track, "fatwood": fatwood}
    lines = [["", *trackers]]
    for name, scene in SCENES.items():
        clips = [detect(scene, np.random.default_rng(seed)) for seed in range(SEEDS)]
        lines.append([name])
        for track in trackers.values():
            results = [(rows, track(rows)) for rows in clips]
            named = np.concatenate([ids[rows[:, 6] >= 0] > 0 for rows, ids in results]).mean()
            lines[-1].append(f"{sum(switches(rows, ids) for rows, ids in results)} ({named:.0%})")
    table(f"Switches of id in {SEEDS} clips (and the share of the true boxes that got an id)", lines)


if __name__ == "__main__":
    main(compare, [])

"""Writes the lists of ImageNet's class names in src/pretrained, from timm's. The names are WordNet's lemmas."""

import gzip
from pathlib import Path

from timm.data import ImageNetInfo

FOLDER = Path(__file__).parent / "src/pretrained"
SUBSETS = {"k": "1k", "m": "21k-miil", "t": "12k", "f": "22k", "g": "21k-goog", "r": "22k-ms"}


def main() -> None:
    describe = ImageNetInfo().label_name_to_description
    ids = {letter: ImageNetInfo(f"imagenet-{name}").label_names() for letter, name in SUBSETS.items()}
    # Microsoft's set starts with ImageNet-1k; `r` is the rest of it.
    assert ids["r"][:1000] == ids["k"]
    ids["r"] = ids["r"][1000:]
    assert all(names == sorted(names) for names in ids.values())

    (FOLDER / "imagenet.txt").write_text("".join(f"{name} {describe(name)}\n" for name in ids["k"]))
    letters: dict[str, str] = {}
    for letter, names in ids.items():
        for name in names:
            letters[name] = letters.get(name, "") + letter
    lines = "".join(f"{sets} {describe(name)}\n" for name, sets in sorted(letters.items()))
    (FOLDER / "imagenet-21k.txt.gz").write_bytes(gzip.compress(lines.encode(), mtime=0))


if __name__ == "__main__":
    main()

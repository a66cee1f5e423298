"""The bar chart of `docs/performance.md`."""

from html import escape
from pathlib import Path

LABELS, BARS, ROW, TOP = 320, 330, 28, 44


def draw(ratios: dict[str, float], path: Path) -> None:
    unit, width, height = BARS / max(1, *ratios.values()), LABELS + BARS + 60, TOP + ROW * len(ratios) + 28
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"',
        'font-family="sans-serif" font-size="13">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        '<text x="12" y="24" font-weight="bold">Speed of fatwood over the fastest peer</text>',
    ]
    for row, (name, ratio) in enumerate(ratios.items()):
        y = TOP + row * ROW
        parts += [
            f'<text x="{LABELS - 8}" y="{y + 15}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{ratio * unit:.0f}" height="{ROW - 8}" fill="#d9822b"/>',
            f'<text x="{LABELS + max(ratio, 1) * unit + 6:.0f}" y="{y + 15}">{ratio:.2f}×</text>',
        ]
    line = round(LABELS + unit)
    parts += [
        f'<path d="M{line} {TOP - 4}V{height - 28}" stroke="black" stroke-dasharray="3 3"/>',
        f'<text x="{line}" y="{height - 12}" text-anchor="middle">the peer</text>',
    ]
    path.write_text("\n".join([*parts, "</svg>\n"]), encoding="utf-8")
    print(f"\nThe chart is {path}")

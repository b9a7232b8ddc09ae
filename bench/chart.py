"""Draws the figures that `run.py --json` saved: `chart.py FIGURES.json CHART.svg`.

It also prints them as the table in docs/performance.md.
"""

import json
import math
import sys
from pathlib import Path

from workloads import TARGETS

LEFT, ROW, PER_DOUBLING, LEAST = 150, 24, 70, 0.5


def x_of(ratio: float) -> float:
    return LEFT + PER_DOUBLING * math.log2(max(ratio, LEAST) / LEAST)


def svg(ratios: dict[str, float]) -> str:
    ticks = [2**n for n in range(math.ceil(math.log2(max(*ratios.values(), 16))) + 1)]
    width, bottom = x_of(ticks[-1]) + 60, ROW * (len(ratios) + 1) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{bottom + 24}"'
        ' font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>',
        '<text x="8" y="18">Times faster than the fastest peer. Marks show the targets.</text>',
    ]
    for tick in ticks:
        parts.append(f'<path d="M{x_of(tick):.0f} {ROW + 4}V{bottom}" stroke="#ccc"/>')
        parts.append(f'<text x="{x_of(tick) - 8:.0f}" y="{bottom + 16}">{tick}x</text>')
    for row, (name, ratio) in enumerate(ratios.items(), start=1):
        y, target = row * ROW + 8, TARGETS[name]
        colour = "#2a7f62" if ratio >= target else "#c9822b"
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{name}</text>',
            f'<path d="M{LEFT} {y + 8}H{x_of(ratio):.0f}" stroke="{colour}" stroke-width="16"/>',
            f'<path d="M{x_of(target):.0f} {y - 2}v20" stroke="black" stroke-width="2"/>',
            f'<text x="{x_of(max(ratio, target)) + 6:.0f}" y="{y + 13}">{ratio:.1f}x</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    ratios = {}
    print("| Workload | bayou | Fastest peer | Ratio | Target | bayou's memory | Leanest peer's |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, runs in json.loads(Path(sys.argv[1]).read_text()).items():
        ours = runs.pop("bayou")
        peer = min(runs, key=lambda engine: runs[engine]["seconds"])
        ratios[name] = runs[peer]["seconds"] / ours["seconds"]
        print(
            f"| `{name}` | {ours['seconds']:.3f} s | {peer} {runs[peer]['seconds']:.3f} s"
            f" | {ratios[name]:.1f}x | {TARGETS[name]}x | {ours['peak_mb']:.0f} MB"
            f" | {min(run['peak_mb'] for run in runs.values()):.0f} MB |"
        )
    Path(sys.argv[2]).write_text(svg(ratios))


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Draw the output of `compare.py --json`, read from standard input, as an SVG on standard output."""

import json
import math
import sys

from compare import PEERS, speed_up

LEFT, DECADE, ROW, TOP = 130, 260, 22, 44


def place(ratio: float) -> float:
    return round(LEFT + DECADE * math.log10(max(ratio, 1)), 1)


def main() -> None:
    rows = [json.loads(line) for line in sys.stdin]
    width, bottom = LEFT + 2 * DECADE + 30, TOP + ROW * len(rows)
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 28}"')
    print('  font-family="sans-serif" font-size="13">\n<rect width="100%" height="100%" fill="white"/>')
    print(f'<text x="{LEFT}" y="22" font-weight="bold">Times as fast as the fastest peer</text>')
    for tick in (1, 2, 5, 10, 20, 50, 100):
        print(f'<path d="M{place(tick)} {TOP - 6}V{bottom}" stroke="#ddd"/>')
        print(f'<text x="{place(tick)}" y="{bottom + 18}" text-anchor="middle" fill="#555">{tick}</text>')
    for number, row in enumerate(rows):
        ratio, y = speed_up({engine: row[engine] for engine in [*PEERS, "zshard"]}), TOP + ROW * number
        print(f'<text x="{LEFT - 8}" y="{y + 12}" text-anchor="end">{row["workload"]}</text>')
        print(f'<path d="M{LEFT} {y + 8}H{place(ratio)}" stroke="#2a6fb0" stroke-width="15"/>')
        print(f'<text x="{place(ratio) + 5}" y="{y + 12}">{ratio:.1f}</text>')
    print("</svg>")


if __name__ == "__main__":
    main()

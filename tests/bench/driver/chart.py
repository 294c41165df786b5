"""The comparison as a bar chart in SVG."""

from collections.abc import Mapping

from .mortise import MORTISE
from .peers import FLINK_HEAP, FLINK_ROCKSDB, KAFKA_STREAMS
from .results import Series

COLOURS = {MORTISE: "#0b7a5c", FLINK_ROCKSDB: "#5b6b8c", FLINK_HEAP: "#a3b1cc", KAFKA_STREAMS: "#d9a441"}
WIDTH = 760
MARGIN = 16
BARS_LEFT = 170
LONGEST_BAR = 420
ROW_HEIGHT = 17
GROUP_GAP = 12


def chart(comparisons: Mapping[str, Mapping[str, Series]]) -> str:
    fastest = max(series.events_per_cpu_second for found in comparisons.values() for series in found.values())
    shapes = [f'<text x="{MARGIN}" y="26" font-size="15" font-weight="bold">Events per CPU second</text>']
    top = 44
    for workload, found in comparisons.items():
        shapes.append(f'<text x="{MARGIN}" y="{top + 12}" font-weight="bold">{workload}</text>')
        for engine, series in found.items():
            rate = series.events_per_cpu_second
            length = round(LONGEST_BAR * rate / fastest)
            shapes += [
                f'<rect x="{BARS_LEFT}" y="{top}" width="{length}" height="{ROW_HEIGHT - 2}"'
                f' fill="{COLOURS[engine]}"/>',
                f'<text x="{BARS_LEFT + length + 6}" y="{top + 12}">{rate:,.0f} {engine}</text>',
            ]
            top += ROW_HEIGHT
        top += GROUP_GAP
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top}"'
            ' font-family="sans-serif" font-size="12" fill="#1c2330">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )

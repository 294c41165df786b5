"""Nexmark's events, from the generator in nexmark-events/."""

from functools import cache
from pathlib import Path

from .environment import BENCH, CACHE, output_of
from .workloads import Dataset

# By shape, the inputs that its query reads.
NEXMARK_SHAPES = {"sellers": ("person", "auction"), "bids": ("bid",), "auction-bids": ("auction", "bid")}


@cache
def nexmark_generator() -> Path:
    manifest, target = BENCH / "nexmark-events/Cargo.toml", CACHE / "target"
    output_of("cargo", "build", "--quiet", "--release", "--locked", "--manifest-path", manifest, "--target-dir", target)
    return target / "release/nexmark-events"


def generate_nexmark(shape: str, folder: Path, events: int) -> Dataset:
    return Dataset(folder, int(output_of(nexmark_generator(), folder, str(events), *NEXMARK_SHAPES[shape])))

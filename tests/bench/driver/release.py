"""The earlier release that the SDKs are measured against."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from .environment import CACHE, ROOT, output_of, progress

RELEASE = "6eb422b"


def release_binary(given: Path | None) -> Path:
    """Unless one is given, builds it once and keeps it in the cache."""
    binary = given or CACHE / f"mortise-{RELEASE}"
    if not binary.exists():
        progress(f"building the release {RELEASE}")
        with TemporaryDirectory(prefix="release-", dir=CACHE) as folder:
            checkout = Path(folder, "checkout")
            output_of("git", "-C", ROOT, "worktree", "add", "--quiet", "--detach", checkout, RELEASE)
            try:
                output_of("make", "-C", checkout, "build")
                shutil.move(checkout / "target/release/mortise", binary)
            finally:
                output_of("git", "-C", ROOT, "worktree", "remove", "--force", checkout)
    return binary

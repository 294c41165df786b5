"""The command line."""

import argparse
import os
import signal
import sys
from collections.abc import Callable
from random import Random

from . import mariadb, postgres, serializers
from .lab import ROOT, Failure, Lab, open_lab
from .mortise import binary

PARTS: dict[str, Callable[[Lab, Random, int], None]] = {
    "postgres": postgres.run,
    "mariadb": mariadb.run,
    "serializers": lambda lab, random, _: serializers.run(lab, random),
}
MIN_CHANGES = 500


def main() -> int:
    parser = argparse.ArgumentParser("tests/cdc/run", epilog="SEED=N repeats a run's data. MORTISE names the binary.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    parser.add_argument("--changes", type=int, default=5000, help="per database (default: 5000)")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"no part {', '.join(unknown)}: choose from {', '.join(PARTS)}")
    if arguments.changes < MIN_CHANGES:
        parser.error(f"--changes must be at least {MIN_CHANGES}")
    if not binary().is_file():
        parser.error(f"{binary()} is missing: run `make build`, or set MORTISE")
    # Unwinding stops the servers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    seed = int(os.environ.get("SEED") or Random().randrange(2**32))
    status = 0
    for part in arguments.parts or PARTS:
        logs = ROOT / "target/cdc" / part
        print(f"{part}: SEED={seed}, logs in {logs}", flush=True)
        with open_lab(logs) as lab:
            try:
                PARTS[part](lab, Random(seed), arguments.changes)
                lab.say(f"{part} passed")
            except Failure as failure:
                lab.say(f"{part} FAILED with SEED={seed}: {failure}")
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())

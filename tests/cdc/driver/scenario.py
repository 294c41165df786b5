"""The course that both database parts take: changes, crashes and comparisons."""

import time
from collections.abc import Callable, Sequence
from random import Random

from .lab import Lab
from .mortise import Job
from .workload import Workload

# Slow enough that the job is at work, not still starting, when it is killed.
CHANGES_PER_SECOND = 150


def play(
    lab: Lab,
    random: Random,
    workload: Workload,
    job: Job,
    changes: int,
    events: Sequence[Callable[[], None]],
    compare: Callable[[], None],
) -> None:
    """Plays a round for each event: its share of the changes, with the event and a crash among them.

    Each round ends with a comparison, since later changes can overwrite a wrong row.
    """
    lab.say("the snapshot")
    compare()
    for number, event in enumerate(events):
        share = changes * (number + 1) // len(events) - changes * number // len(events)
        event_at = random.randrange(share)
        # Every other crash comes while the event is likely to be under way.
        crash_at = min(event_at + random.randint(20, 120), share - 1) if number % 2 else random.randrange(share)
        done = 0
        while done < share:
            size = min(random.choice([1, 1, 2, 5, 20]), share - done)
            workload.transaction(size)
            if done <= event_at < done + size:
                event()
            if done <= crash_at < done + size:
                job.crash(lose_state=number % 3 == 2)
            done += size
            time.sleep(size / CHANGES_PER_SECOND)
        workload.mark()
        compare()
    job.stop()
    compare()
    counts = ", ".join(f"{count} {kind}" for kind, count in workload.counts.most_common())
    lab.say(f"no dead letters after {workload.counts.total()} changes: {counts}")

"""A Kafka job with many open orders, to swap or restart."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .api import Api
from .environment import BenchError
from .jobfile import input_names, on_topics
from .lab import Lab
from .workloads import ORDERS, OUTPUTS, Topics

MANY_KEYS = 5_000_000


@contextmanager
def live_orders(lab: Lab, keys: int, folder: Path, timeout: str = "30m") -> Iterator[tuple[Api, Topics]]:
    """Yields once every order is committed."""
    topics = lab.new_topics([*input_names(ORDERS.job), *OUTPUTS])
    lab.on_topics("open-orders", topics, count=keys)
    job = on_topics(ORDERS.job, topics, topics)
    job["plugin"]["config"]["timeout"] = timeout
    with lab.settings.mortise.start(job, folder) as api:
        status = api.await_status(topics.prefix, lambda status: status["calls"] >= keys)
        if (status["keys"], status["timers"]) != (keys, keys):
            raise BenchError(f"{keys} orders left {status['keys']} keys and {status['timers']} timers")
        yield api, topics

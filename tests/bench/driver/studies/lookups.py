"""A job whose every record waits for a slow server."""

import asyncio
import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Process
from statistics import median

from ..environment import ROOT, BenchError
from ..jobfile import Job
from ..lab import Lab
from ..mortise import summary_of
from ..results import Results
from ..study import Experiment, Study, Target

PROJECT = ROOT / "tests/guests/features-rust"
DELAY_SECONDS = 0.05
RECORDS = 20_000


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Answers GET /N with level N."""
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while request := await reader.readuntil(b"\r\n\r\n"):
            body = b'{"level":%s}' % request.split()[1].removeprefix(b"/")
            await asyncio.sleep(DELAY_SECONDS)
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
    writer.close()


async def answer_all(listener: socket.socket) -> None:
    await (await asyncio.start_server(answer, sock=listener, backlog=4096)).serve_forever()


def serve(listener: socket.socket) -> None:
    asyncio.run(answer_all(listener))


@contextmanager
def slow_server() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = Process(target=serve, args=[listener])
        server.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.kill()
            server.join()


def job_for(url: str) -> Job:
    return {
        "plugin": {"path": str(PROJECT), "config": {"delay": "1s"}},
        "input": [{"name": "visits", "file": "visits.jsonl", "key": "user", "timestamp": "ts"}],
        "lookup": [{"name": "levels", "by": "user", "http": f"{url}/{{key}}"}],
    }


def run(lab: Lab, url: str) -> float:
    """No user comes twice, so the cache never helps."""
    users = range(lab.scaled(RECORDS))
    with lab.scratch() as folder:
        records = (json.dumps({"do": "lookup", "user": user, "ts": user}) + "\n" for user in users)
        (folder / "visits.jsonl").write_text("".join(records))
        with lab.settings.mortise.start(job_for(url), folder, "--out", "out") as api:
            api.process.wait()
        seconds = summary_of(api, len(users))["seconds"]
        rows = (folder / "out/main.jsonl").read_text().splitlines()
    if sorted(json.loads(row)["level"] for row in rows) != list(users):
        raise BenchError("the rows do not hold what the server answered")
    return float(len(users) / seconds)


def measure(lab: Lab) -> list[float]:
    with slow_server() as url:
        return [run(lab, url) for _ in range(lab.settings.runs)]


def rate(results: Results) -> float:
    return float(median(results["lookups", "http"]))


STUDY = Study(
    "Lookups",
    [Experiment("lookups", {"http": measure}, 0.5, 21, plugins=[PROJECT])],
    [Target("Records per second with a 50 ms lookup and a cold cache", "{:,.0f}", rate, at_least=2000)],
    ["server", "records/s"],
    {"HTTP, 50 ms a request": lambda results: [f"{rate(results):,.0f}"]},
)

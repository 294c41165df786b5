"""Random column values, with each type's edge cases among them."""

import base64
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from random import Random

Generator = Callable[[Random], object]

EPOCH = datetime(1970, 1, 1)
WORDS = ["plain", "", "Zoë", "東京", "🙂", 'a "quote"', "back\\slash", "two\nlines", "null", "1234"]


def nullable(generator: Generator) -> Generator:
    return lambda random: None if random.random() < 0.15 else generator(random)


def integer(low: int, high: int) -> Generator:
    return lambda random: random.randint(low, high)


def boolean(random: Random) -> bool:
    return random.random() < 0.5


def text(random: Random) -> str:
    return " ".join(random.choices(WORDS, k=random.randint(1, 3)))


def large_text(random: Random) -> str:
    """Too long and too random for PostgreSQL to keep in its row, so that an update which leaves it alone omits it."""
    return base64.b64encode(random.randbytes(random.randint(3000, 6000))).decode()


def decimal(precision: int, scale: int) -> Generator:
    def generate(random: Random) -> Decimal:
        limit = 10 ** random.randint(1, precision) - 1
        # The Base64 of -2658824 is "1234", which also reads as a number.
        edges = [edge for edge in (0, 127, 128, -128, -129, -2658824, limit, -limit) if abs(edge) < 10**precision]
        unscaled = random.choice(edges) if random.random() < 0.2 else random.randint(-limit, limit)
        return Decimal(f"{unscaled}E-{scale}")

    return generate


def any_scale(random: Random) -> object:
    """A decimal with a scale of its own, which fits DECIMAL(38, 10)."""
    return decimal(24, random.randint(0, 10))(random)


def timestamp(digits: int) -> Callable[[Random], datetime]:
    """From 1938 to 2096, with so many digits after the second."""

    def generate(random: Random) -> datetime:
        ticks = random.randint(-(10 ** (9 + digits)), 4 * 10 ** (9 + digits))
        if random.random() < 0.1:
            ticks = random.choice([-1, 0, 1, 43200 * 10**digits])
        return EPOCH + timedelta(microseconds=ticks * 10 ** (6 - digits))

    return generate


def day(random: Random) -> date:
    return timestamp(0)(random).date()


def time_of_day(random: Random) -> time:
    return timestamp(random.choice([0, 3, 6]))(random).time()


def instant(random: Random) -> datetime:
    zone = random.choice([UTC, timezone(timedelta(hours=5, minutes=30)), timezone(timedelta(hours=-8))])
    return timestamp(6)(random).replace(tzinfo=zone)


def unix_time(random: Random) -> datetime:
    """What fits MariaDB's TIMESTAMP(3)."""
    return EPOCH + timedelta(milliseconds=random.randint(1000, 2 * 10**12))

"""The call in progress, in the contract's `packed-text`: what its request said, and its effects."""

from typing import Final

from _mortise_wit.imports.effects import apply_text

END: Final = "\x1f"
ABSENT: Final = "\x1e"

ASK: Final = END
"""In place of a stored value that only the host knows. No field can be this text."""

# How each effect starts.
PUT, CLEAR, SET_AT, CANCEL_AT, SET_NAMED, CANCEL_NAMED = (f"{code}{END}" for code in range(6))
EMIT, OBSERVE, MAP_PUT, MAP_REMOVE, MAP_APPEND = (f"{code}{END}" for code in range(6, 11))

# At most 64 KiB of UTF-8, so that a flood meets the host's limits before memory runs out.
_MAX_PENDING_CHARACTERS: Final = 16 * 1024


class _Call:
    __slots__ = ("fields", "is_packed", "pending", "unlisted", "values")

    def __init__(self) -> None:
        self.is_packed = False
        """If not, every fact and every effect goes through its import."""
        self.fields: list[str] = []
        """The request: its kind, the watermark, the key, and then what that kind has."""
        self.values: dict[str, str | None] = {}
        """By state id. `None` if nothing is stored."""
        self.unlisted: str | None = ASK
        """What holds for a state that is not in `values`."""
        self.pending = ""
        """The effects that the host has yet to see."""


call: Final = _Call()


def defer(effect: str) -> None:
    call.pending = pending = call.pending + effect
    if len(pending) > _MAX_PENDING_CHARACTERS:
        apply_pending()


def apply_pending() -> None:
    """Must precede an import whose result or order depends on this call's effects."""
    if pending := call.pending:
        call.pending = ""
        apply_text(pending)


def defers(start: str, *strings: bytes, rest: str = "") -> bool:
    """Defers an effect if text can carry it. If not, the caller must use the import."""
    if call.is_packed:
        for string in strings:
            try:
                text = str(string, "utf-8")
            except UnicodeDecodeError:
                break
            if END in text or ABSENT in text:
                break
            start = f"{start}{text}{END}"
        else:
            defer(start + rest)
            return True
    apply_pending()
    return False

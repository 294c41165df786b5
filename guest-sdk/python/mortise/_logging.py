"""Sends the standard `logging` module's lines to the plugin's log."""

import logging

from _mortise_wit.imports.logging import Level, log

_LEVELS = (
    (logging.ERROR, Level.ERROR),
    (logging.WARNING, Level.WARN),
    (logging.INFO, Level.INFO),
    (logging.DEBUG, Level.DEBUG),
)


class _HostHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = next((ours for least, ours in _LEVELS if record.levelno >= least), Level.TRACE)
        log(level, self.format(record).encode(errors="backslashreplace").decode())


def route_to_host() -> None:
    """The host decides which levels to show."""
    handlers = [_HostHandler()]
    logging.basicConfig(level=logging.NOTSET, format="%(message)s", handlers=handlers, force=True)

"""The class that a plugin extends."""

import inspect
from typing import TypeVar

from .calls import Context, Match, Record, Timer
from .setup import Setup


class Plugin:
    """A rule, a join's merge, or both. Override the methods that you need.

    Each call is a transaction: if it raises, its state, timers and outputs are dropped. Attributes
    are scratch, shared by all keys and lost at any time, so keep in them only what `__init__` sets.
    """

    def __init__(self, setup: Setup) -> None:
        """Reads the configuration, and declares state and outputs. Raise to refuse the job."""

    def process_element(self, record: Record, context: Context) -> None:
        """Handles one record."""
        raise NotImplementedError("the plugin has no process_element method")

    def on_timer(self, timer: Timer, context: Context) -> None:
        """Handles a timer that has come due."""
        raise NotImplementedError("a timer fired, but the plugin has no on_timer method")

    def merge(self, match: Match, context: Context) -> None:
        """Emits one row to accept a join's match, or none to reject it. No state or timers."""
        raise NotImplementedError("the plugin has no merge method")

    def migrate(self, stored: int, context: Context) -> None:
        """Converts the current key's state and timers from version `stored`. Cannot emit."""
        raise NotImplementedError(f"the plugin has no migrate method for state version {stored}")

    def revisit(self, context: Context) -> None:
        """Brings the current key up to date on `mortise revisit`. May do what `on_timer` may."""
        raise NotImplementedError("the plugin has no revisit method")


P = TypeVar("P", bound=Plugin)

exported: list[type[Plugin]] = []


def export(plugin: type[P]) -> type[P]:
    """Marks the one class that the host runs."""
    if not issubclass(plugin, Plugin):
        raise TypeError(f"{plugin.__name__} must extend mortise.Plugin")
    for name in ("process_element", "on_timer", "merge", "migrate"):
        require_plain_method(plugin, name)
    exported.append(plugin)
    return plugin


def require_plain_method(plugin: type[Plugin], name: str) -> None:
    method = getattr(plugin, name)
    # Calling either kind would run none of its code.
    if inspect.isgeneratorfunction(method) or inspect.iscoroutinefunction(method):
        raise TypeError(f"{name} cannot yield or be async: send rows with Output.emit")

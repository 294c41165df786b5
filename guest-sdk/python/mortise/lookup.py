"""Dimension data that the host fetched ahead of the call."""

from typing import Any

from _mortise_wit.imports import context
from componentize_py_types import Err

from .codec import decode_json


class LookupFailedError(Exception):
    """The fetch failed, and the job's policy is to carry on."""


class Lookup:
    """One of the job's lookups."""

    def __init__(self, handle: int) -> None:
        self._handle = handle

    def get(self) -> Any:
        """What was found for this call's record, or `None`. May raise `LookupFailedError`."""
        try:
            found = context.lookup(self._handle)
        except Err as failure:
            raise LookupFailedError(failure.value) from None
        return None if found is None else decode_json(found)

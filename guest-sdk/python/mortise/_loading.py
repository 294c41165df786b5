"""Imports the plugin. This runs once, at build time; its result is the component's memory."""

import importlib
import os
import sys
from pathlib import Path

from ._failure import PROJECT_FOLDER, describe
from .plugin import Plugin, exported

# The standard library imports these on first use, when there are no longer files to import from.
_IMPORTED_LATE = (
    "_strptime",
    "encodings.ascii",
    "encodings.cp1252",
    "encodings.idna",
    "encodings.latin_1",
    "encodings.punycode",
    "encodings.unicode_escape",
    "encodings.utf_16",
    "encodings.utf_16_be",
    "encodings.utf_16_le",
    "encodings.utf_8_sig",
    "heapq",
    "unicodedata",
)

# `mortise build` reads these two.
_FILES_READ = Path(PROJECT_FOLDER, ".mortise/python/files-read")
_FAILURE = Path(PROJECT_FOLDER, ".mortise/python/failure")


def load_plugin() -> type[Plugin]:
    opened: list[str] = []

    def note(event: str, arguments: tuple[object, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | os.PathLike):
            opened.append(os.path.abspath(arguments[0]))

    for module in _IMPORTED_LATE:
        importlib.import_module(module)
    # Cached bytecode is judged by a file's size and second, and so can hide a quick edit.
    sys.dont_write_bytecode = True
    sys.pycache_prefix = "/nowhere"
    # So that `open("rates.json")` means the file beside plugin.py.
    os.chdir(PROJECT_FOLDER)
    sys.addaudithook(note)
    try:
        plugin = _import_plugin()
    except BaseException as error:
        _FAILURE.write_text(describe(error))
        raise
    own = [file.removeprefix(PROJECT_FOLDER) for file in opened if file.startswith(PROJECT_FOLDER)]
    _FILES_READ.write_text("\n".join(own))
    return plugin


def _import_plugin() -> type[Plugin]:
    importlib.import_module("plugin")
    if len(exported) != 1:
        raise TypeError(f"mark one class in plugin.py with @mortise.export, not {len(exported)}")
    return exported[0]

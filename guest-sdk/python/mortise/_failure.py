"""Turns an exception into the text that the host shows."""

import os
import traceback

# `mortise build` gives componentize-py these folders, which it mounts by position.
PROJECT_FOLDER = "/0/"
_PACKAGES_FOLDER = "/2/"

_MAX_PLACES = 8


def describe(error: BaseException) -> str:
    """For example `KeyError: 'type' (at fields.py:4, from plugin.py:31)`."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    if places := _places(error):
        text += f" (at {', from '.join(places)})"
    return text.encode(errors="backslashreplace").decode()


def _places(error: BaseException) -> list[str]:
    """The plugin's and its packages' lines, innermost first."""
    frames = [
        (frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    places = [
        f"{os.path.relpath(file, folder)}:{line}"
        for file, line in reversed(frames)
        for folder in (PROJECT_FOLDER, _PACKAGES_FOLDER)
        if file.startswith(folder)
    ]
    # The outermost is the plugin's own, however deep a package went.
    return places[:-1][: _MAX_PLACES - 1] + places[-1:]

"""The progress bar. It follows rank 0, whose share is like any other's."""

from __future__ import annotations

import sys
import time

_WIDTH = 30
_REDRAW_SECONDS = 0.1
_CLEAR_LINE = "\r\x1b[K"


class Progress:
    def __init__(self, is_wanted: bool) -> None:
        self._is_shown = is_wanted and sys.stderr is not None and sys.stderr.isatty()
        self._verb = ""
        self._next_redraw = 0.0

    def show(self, verb: str, fraction: float) -> None:
        if not self._is_shown or (verb == self._verb and time.monotonic() < self._next_redraw):
            return
        self._verb, self._next_redraw = verb, time.monotonic() + _REDRAW_SECONDS
        bar = "#" * round(fraction * _WIDTH)
        self._print(f"{verb:9} [{bar:{_WIDTH}}] {fraction:4.0%}")

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._verb:
            self._print("")

    @staticmethod
    def _print(text: str) -> None:
        print(_CLEAR_LINE + text, end="", file=sys.stderr, flush=True)

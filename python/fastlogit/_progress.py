"""What `verbose` shows."""

from __future__ import annotations

import logging
import sys
from contextlib import suppress
from typing import Self

_LOGGER = logging.getLogger("fastlogit")


class Display:
    """A progress bar if tqdm is installed, and otherwise a line for each update."""

    def __init__(self, verbose: int, title: str, unit: str, total: int | None) -> None:
        self._verbose, self._title, self._unit, self._last_line = verbose, title, unit, ""
        self._bar = None
        if verbose:
            with suppress(ImportError):
                from tqdm.auto import tqdm

                self._bar = tqdm(desc=title, unit=f" {unit}", total=total)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def show(self, done: int, status: str) -> None:
        if not self._verbose:
            return
        if self._bar is not None:
            self._bar.set_postfix_str(status, refresh=False)
            self._bar.update(done - self._bar.n)
            return
        line = f"{self._title}: {self._unit} {done}, {status}"
        if line == self._last_line:
            return
        self._last_line = line
        # Whoever sets `verbose` wants to see the lines, even without having set up logging.
        if _LOGGER.hasHandlers() and _LOGGER.isEnabledFor(logging.INFO):
            _LOGGER.info(line)
        else:
            print(line, file=sys.stderr)

"""Shows a job's progress in a notebook or a log. In a terminal, the command's own bar does."""

import html
import logging
import sys
from typing import Any


class Display:
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet or sys.stderr is None
        shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
        self._is_notebook = hasattr(shell, "kernel")
        self._handle: Any = None
        is_a_tty = getattr(sys.stderr, "isatty", lambda: False)
        self.is_terminal = not self._quiet and not self._is_notebook and bool(is_a_tty())

    def notice(self, message: str) -> None:
        logging.getLogger("tokmill").warning("note: %s", message)

    def status(self, phase: str, share: float | None, line: str, is_due: bool) -> None:
        if self._quiet:
            return
        if self._is_notebook:
            value = "" if share is None else f' value="{share:.4f}"'
            bar = f"{html.escape(phase)} <progress{value}></progress> {html.escape(line)}"
            self._show({"text/plain": f"{phase}: {line}", "text/html": bar})
        elif is_due:
            print(f"{phase}: {line}", file=sys.stderr, flush=True)

    def _show(self, content: dict[str, str]) -> None:
        if self._handle is None:
            display = sys.modules["IPython"].display.display
            self._handle = display(content, raw=True, display_id=True)
        else:
            self._handle.update(content, raw=True)

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *_: object) -> None:
        if self._handle is not None:
            self._show({"text/plain": ""})

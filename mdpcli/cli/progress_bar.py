"""A progress bar on stderr, for work that turns out to be long."""

import sys
import threading
import time

from mdpcli.cli.streams import console_for
from mdpcli.render.text import safe

PATIENCE = 0.4  # Seconds before the bar appears.


class ProgressBar:
    """`update` only notes the news. A thread draws it, so that the bar moves while a kernel runs."""

    def __init__(self) -> None:
        self.news: tuple[str, float | None] = ("", None)
        self.began = time.monotonic()
        self.hidden = threading.Event()
        self.painter: threading.Thread | None = None

    def update(self, activity: str, share_done: float | None) -> None:
        self.news = (activity, share_done)
        if self.painter is None:
            self.hidden.clear()
            self.painter = threading.Thread(target=self._paint, daemon=True)
            self.painter.start()

    def hide(self) -> None:
        """Clear the line, until the next update."""
        if self.painter:
            self.hidden.set()
            self.painter.join()
            self.painter = None

    def _paint(self) -> None:
        if self.hidden.wait(PATIENCE):
            return
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        console = console_for(sys.stderr)
        with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
            console.show_cursor()  # A run that is killed could not bring it back.
            while not self.hidden.wait(0.1):
                activity, share = self.news
                bar = ProgressBar(None if share is None else 1, share or 0, width=20, complete_style="cyan")
                done = "" if share is None else f"{share:.0%}, "
                line = Table.grid(padding=(0, 1))
                line.add_row(bar, Text(f"{done}{time.monotonic() - self.began:.0f} s", "dim"), safe(activity))
                live.update(line, refresh=True)

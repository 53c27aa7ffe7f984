"""The console in a terminal.

Every command is a function key. A button box or a scanner types letters and digits into whichever window has
the focus, and a run hears every key that is typed anywhere, so neither can be mistaken for the other.
"""

import asyncio
from collections.abc import Callable
from functools import partial

from striate.presentation.console import view
from striate.presentation.console.desk import Desk
from striate.presentation.console.visit import Item
from striate.protocols.errors import needs_extra

with needs_extra("console"):
    from prompt_toolkit import Application
    from prompt_toolkit.filters import Condition
    from prompt_toolkit.formatted_text import StyleAndTextTuples
    from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
    from prompt_toolkit.layout import ConditionalContainer, FormattedTextControl, HSplit, Layout, Window
    from prompt_toolkit.widgets import TextArea

_REFRESH_S = 0.25


class Terminal:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._noting: Item | None = None
        self._marks: list[tuple[Item, str]] = []
        """Moments in a run, waiting for the notes that can only be typed once it has ended."""
        self._n_alarms = 0
        self._entry = TextArea(prompt="Note (Enter saves): ", multiline=False, wrap_lines=False)
        self._body = Window(
            FormattedTextControl(self._text, focusable=True, show_cursor=False), wrap_lines=True
        )
        rows = [
            Window(FormattedTextControl(lambda: view.title(desk)), height=1, style="reverse"),
            self._body,
            Window(FormattedTextControl(lambda: desk.message), height=2, wrap_lines=True, style=view.CAUTION),
            ConditionalContainer(self._entry, Condition(lambda: self._noting is not None)),
            Window(FormattedTextControl(lambda: view.keys(desk)), height=1, style="reverse"),
        ]
        self._app: Application[None] = Application(
            Layout(HSplit(rows), self._body), key_bindings=self._bindings(), full_screen=True
        )

    def run(self) -> None:
        self._app.run(pre_run=self._begin)

    def _begin(self) -> None:
        self._app.create_background_task(self._follow())

    def _text(self) -> StyleAndTextTuples:
        return [part for style, text in view.body(self._desk) for part in ((style, text), ("", "\n"))]

    def _bindings(self) -> KeyBindings:
        desk, bindings, noting = self._desk, KeyBindings(), Condition(lambda: self._noting is not None)
        actions: dict[str, Callable[[], None]] = {
            "f2": self._begin_note,
            "f3": desk.calibrate,
            "f4": desk.skip,
            "f5": desk.start,
            "f6": desk.repeat,
            "f7": desk.keep,
            "f8": desk.abort,
            "f9": desk.fetch,
            "up": partial(desk.select, -1),
            "down": partial(desk.select, 1),
            "c-q": self._quit,
            "c-c": lambda: setattr(desk, "message", "Ctrl-Q leaves the console. F8, twice, aborts a run."),
        }
        for key, action in actions.items():
            bindings.add(key)(partial(self._act, action))
        bindings.add("enter", filter=noting)(partial(self._act, lambda: None))
        return bindings

    def _act(self, action: Callable[[], None], event: KeyPressEvent) -> None:
        """Any command first saves a note that is being typed."""
        self._desk.attempt(self._end_note)
        self._desk.attempt(action)

    def _begin_note(self) -> None:
        desk = self._desk
        if (item := desk.running) and desk.live:
            mark = f"With {view.minutes(desk.live.left_s)} left: " if desk.live.header else "While loading: "
            desk.visit.add("mark", item, text=mark)
            self._marks.append((item, mark))
            desk.message = "Marked. Type the note when the run has ended; now it would count as presses."
        else:
            self._ask(desk.item if desk.item.attempt else desk.visit.latest or desk.item, "")

    def _ask(self, item: Item, text: str) -> None:
        self._noting, self._entry.text, self._entry.buffer.cursor_position = item, text, len(text)
        self._app.layout.focus(self._entry)

    def _end_note(self) -> None:
        if self._noting:
            self._desk.note(self._noting, self._entry.text)
            self._noting = None
            self._app.layout.focus(self._body)

    def _quit(self) -> None:
        try:
            self._desk.leave()
        finally:
            self._app.exit()

    async def _follow(self) -> None:
        desk = self._desk
        while True:
            desk.attempt(desk.refresh)
            if self._marks and not (desk.running or self._noting):
                self._ask(*self._marks.pop(0))
            if (n_alarms := len(desk.live.alarms) if desk.live else 0) > self._n_alarms:
                self._app.output.bell()
            self._n_alarms = n_alarms
            self._app.invalidate()
            await asyncio.sleep(_REFRESH_S)

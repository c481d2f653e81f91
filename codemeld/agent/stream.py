"""The way out for events. Deltas are merged, so that a client draws at most about 60 times a second."""

import asyncio
from collections.abc import Callable

from codemeld.protocol.events import Event, OutputDelta, ReasoningDelta, TextDelta

FRAME_S = 1 / 60
MAX_OUTPUT_A_FRAME = 8192  # nobody reads a flood, and its end is in the result

Delta = TextDelta | ReasoningDelta | OutputDelta


class EventStream:
    def __init__(self, number: Callable[[Event], None], send: Callable[[Event], None]) -> None:
        self._number, self._send = number, send
        self._held: dict[tuple[type, str | None, str | None], Delta] = {}
        self._timer: asyncio.TimerHandle | None = None

    def put(self, event: Event) -> None:
        """For events that are not stored."""
        if not isinstance(event, Delta):
            self.flush()
            self._deliver(event)
            return
        held = self._held.setdefault((type(event), event.agent, getattr(event, "call", None)), event)
        if held is not event:
            held.text += event.text
        if isinstance(held, OutputDelta):
            held.text = held.text[-MAX_OUTPUT_A_FRAME:]
        if self._timer is None:  # after a pause, the first delta does not wait
            self._frame()

    def flush(self) -> None:
        held, self._held = self._held, {}
        for event in held.values():
            self._deliver(event)

    def _frame(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(FRAME_S, self._frame) if self._held else None
        self.flush()

    def _deliver(self, event: Event) -> None:
        self._number(event)
        self._send(event)

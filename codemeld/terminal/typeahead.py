"""Keys typed between one question and the next are meant for the next, and never for the draft."""

import asyncio

from prompt_toolkit.key_binding.key_processor import KeyPress, KeyProcessor


class Typeahead(KeyProcessor):
    _held: list[KeyPress] | None = None
    _deadline: asyncio.TimerHandle | None = None

    def hold(self, seconds: float) -> None:
        """Until `release`, or for this long if no other question comes."""
        self._held = [*(self._held or ()), *self.input_queue]
        self.input_queue.clear()
        self._deadline = asyncio.get_running_loop().call_later(seconds, self.release)

    def release(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        held, self._held = self._held, None
        if held:
            self.feed_multiple(held)
            self.process_keys()

    def feed_multiple(self, key_presses: list[KeyPress], first: bool = False) -> None:
        if self._held is None:
            super().feed_multiple(key_presses, first)
        else:
            self._held += key_presses

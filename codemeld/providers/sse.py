"""Server-sent events: bytes in, each event's data out."""


class EventParser:
    def __init__(self) -> None:
        self._unfinished: list[bytes] = []  # of the line that has not ended yet
        self._data: list[bytes] = []
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_cr and chunk.startswith(b"\n"):
            chunk = chunk[1:]
        self._after_cr = chunk.endswith(b"\r")
        self._unfinished.append(chunk)
        if b"\n" not in chunk and b"\r" not in chunk:
            return []
        lines = b"".join(self._unfinished).removeprefix(b"\xef\xbb\xbf").splitlines()
        self._unfinished = [] if chunk.endswith((b"\n", b"\r")) else [lines.pop()]
        events, data = [], self._data
        for line in lines:
            if not line:
                if data:
                    events.append(b"\n".join(data))
                    data.clear()
            elif line.startswith(b"data:"):
                if value := line[5:].strip():
                    data.append(value)
            elif line.startswith(b"error:"):  # llama.cpp's own field
                data.append(b'{"error":%b}' % line[6:])
        return events

    def end(self) -> list[bytes]:
        """Some servers hang up without the blank line after their last event."""
        return self.feed(b"\n\n\n")

"""What the server and a keeper say to each other, over a socket that belongs to one command.

The server sends `(argv, environment, folder, walls)`, and hangs up to have the command killed.
"""

import marshal
import os
from typing import Any

# What the server asks of the spawner: one byte, with descriptors attached.
COMMAND = b"c"  # the control socket, the output pipe and, if there is one, the network to join
NETWORK = b"n"  # a socket, on which a new private network comes back

# What a keeper says, each with one value.
STARTED = "started"
FAILED = "failed"  # why the program was not started
EXITED = "exited"  # its status, and whether anything that it started lives on
NOTE = "note"  # a sentence for the model and the user
MAY_CHANGE = "may change"  # a path; the server answers yes or no

HEADER = 4


def pack(message: Any) -> bytes:
    body = marshal.dumps(message)
    return len(body).to_bytes(HEADER) + body


def unpack(received: bytearray) -> Any:
    """Take the first message out of `received`; None if it is not all there yet."""
    end = HEADER + int.from_bytes(received[:HEADER])
    if len(received) < end:
        return None
    message = marshal.loads(received[HEADER:end])
    del received[:end]
    return message


def send(control: int, kind: str, value: Any = None) -> None:
    os.write(control, pack((kind, value)))


def receive(control: int) -> Any:
    """Wait for the server's next message; None if it hung up."""
    received = bytearray()
    while (message := unpack(received)) is None and (chunk := os.read(control, 1 << 15)):
        received += chunk
    return message

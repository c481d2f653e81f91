"""The spawner's loop: a keeper for each request, until the server hangs up."""

import _socket
import gc
import os
from signal import SIGCHLD, signal

from codemeld.sandbox.spawner import family, wire
from codemeld.sandbox.spawner.keeper import Keeper


def serve(requests: int, namespaces: bool) -> None:
    os.set_inheritable(requests, False)
    server = _socket.socket(fileno=requests)
    keepers: set[int] = set()
    family.adopt_orphans()
    signal(SIGCHLD, lambda *_: keepers.difference_update(family.reap()[0]))
    gc.disable()
    while True:
        kind, attached, _, _ = server.recvmsg(1, _socket.CMSG_SPACE(12))
        if not kind:
            return
        descriptors = list(memoryview(attached[0][2]).cast("i"))
        if not (keeper := os.fork()):
            try:
                server.close()
                _keep(*descriptors)
            finally:
                os._exit(0)
        keepers.add(keeper)
        for descriptor in descriptors:
            os.close(descriptor)


def _keep(control: int, output: int) -> None:
    for descriptor in (control, output):
        os.set_inheritable(descriptor, False)
    try:
        keeper = Keeper(control, output)
        family.adopt_orphans()
        program = keeper.launch()
    except (OSError, ValueError) as error:
        wire.send(control, wire.FAILED, str(error))
    else:
        keeper.keep(program)

"""The spawner's loop: a keeper for each request, until the server hangs up."""

import _socket
import gc
import os
import select
import sys

from codemeld.sandbox.spawner import family, wire
from codemeld.sandbox.spawner.family import signal
from codemeld.sandbox.spawner.keeper import Keeper, describe

if sys.platform == "linux":
    from codemeld.sandbox.spawner import brokered, namespaces


def serve(requests: int, with_namespaces: bool) -> None:
    os.set_inheritable(requests, False)
    server = _socket.socket(fileno=requests)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # process 1 gets only the signals that it handles
    woken = family.wake_on_child_exit()
    family.adopt_orphans()
    gc.disable()
    keepers: set[int] = set()
    poll = select.poll()
    poll.register(requests, select.POLLIN)
    poll.register(woken, select.POLLIN)
    while True:
        if woken in dict(poll.poll()):
            os.read(woken, 4096)
            _bury(keepers)
            continue
        kind, descriptors = wire.receive_descriptors(server, 1)
        if not kind:
            return
        try:
            in_namespaces = with_namespaces and kind == wire.COMMAND
            if with_namespaces:
                namespaces.enter_user_namespace()
            if not (keeper := namespaces.fork() if in_namespaces else os.fork()):
                server.close()
                _be_keeper(kind, in_namespaces, *descriptors)
            keepers.add(keeper)
        except OSError as error:
            _refuse(descriptors[0], error)
        for descriptor in descriptors:
            os.close(descriptor)


def _bury(keepers: set[int]) -> None:
    """A keeper that was killed leaves its command to us."""
    ended = family.reap()[0]
    keepers -= ended.keys()
    if any(ended.values()):
        for orphan in family.descendants(sparing=frozenset(keepers)):
            family.kill(orphan)


def _be_keeper(kind: bytes, in_namespaces: bool, control: int, *descriptors: int) -> None:
    status = 1
    try:
        if kind == wire.NETWORK:
            namespaces.send_private_network(control)
        else:
            _keep(in_namespaces, control, *descriptors)
        status = 0
    except Exception as error:
        _refuse(control, error)
    finally:
        os._exit(status)


def _keep(in_namespaces: bool, control: int, output: int, *descriptors: int) -> None:
    keeper = Keeper(control, output)
    if in_namespaces:
        keeper.keep(namespaces.launch(keeper, *descriptors))
    else:
        family.adopt_orphans()
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):  # as from `pkill codemeld`
            signal.signal(number, lambda *_: sys.exit())
        keeper.receive_command()
        keeper.keep(keeper.launch() if keeper.walls is None else brokered.launch(keeper))


def _refuse(control: int, error: Exception) -> None:
    try:  # noqa: SIM105
        wire.send(control, wire.FAILED, describe(error))
    except OSError:  # nobody is listening
        pass

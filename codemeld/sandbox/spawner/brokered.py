"""The landlock tier: the keeper stands one wall further out than the command, and is its broker."""

import _socket
import os

from codemeld.sandbox.spawner import linux, wire
from codemeld.sandbox.spawner.broker import Broker
from codemeld.sandbox.spawner.keeper import Keeper, describe


def launch(keeper: Keeper) -> int:
    ruleset, broker_ruleset = keeper.rulesets
    walls = wire.Brokered(**keeper.walls)
    # Root in a container often works on another user's files. Neither right gets past Landlock.
    linux.keep_capabilities(linux.CAP_DAC_OVERRIDE | linux.CAP_FOWNER)
    linux.enter_landlock(broker_ruleset)
    ours, theirs = _socket.socketpair()
    if not os.fork():
        try:
            _launch_confined(keeper, walls, ruleset, theirs)
        finally:
            os._exit(0)  # the keeper adopts the program
    theirs.close()
    report, listener = wire.receive(ours)
    kind, value = report or (wire.FAILED, "the sandbox could not be entered")
    if kind == wire.FAILED:
        raise OSError(value)
    if listener:
        keeper.watch(listener[0], Broker(listener[0], walls, keeper).serve_one)
    return int(value)


def _launch_confined(keeper: Keeper, walls: wire.Brokered, ruleset: int, report: _socket.socket) -> None:
    try:
        linux.limit_resources()
        linux.enter_landlock(ruleset)
        listener = linux.load_seccomp(walls.seccomp, listen=bool(walls.calls))
        program = keeper.launch()
    except (OSError, ValueError) as error:
        wire.send(report.fileno(), wire.FAILED, describe(error))
    else:
        wire.send_descriptors(report, wire.pack((wire.STARTED, program)), [listener] if walls.calls else [])

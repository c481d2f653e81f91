"""One command, from its start until nothing that it started is left."""

import os
import select
from collections.abc import Callable
from signal import SIGCHLD, SIGKILL, SIGPIPE, SIGXFSZ, set_wakeup_fd, signal

from codemeld.sandbox.spawner import family, wire


class Keeper:
    def __init__(self, control: int, output: int) -> None:
        self.control, self._output = control, output
        self._argv, self._environment, self.folder, self.walls = wire.receive(control)
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[], bool]] = {}
        self._program = 0  # its process id, until its end is reported
        self._woken, wake = os.pipe()
        os.set_blocking(wake, False)
        set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal(SIGCHLD, lambda *_: None)
        self.watch(self._woken, self._child_ended)
        self.watch(control, lambda: False)

    def watch(self, descriptor: int, handler: Callable[[], bool], events: int = select.POLLIN) -> None:
        """The command is killed when a handler returns False."""
        self._poll.register(descriptor, events)
        self._handlers[descriptor] = handler

    def unwatch(self, descriptor: int) -> None:
        self._poll.unregister(descriptor)

    def launch(self) -> int:
        """Start the program, in a session of its own and so without a terminal."""
        os.chdir(self.folder)
        os.putenv("PATH", self._environment.get("PATH", os.defpath))
        return os.posix_spawnp(
            self._argv[0],
            self._argv,
            self._environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, self._output, 1), (os.POSIX_SPAWN_DUP2, self._output, 2)],
            setsid=True,
            setsigdef=(SIGPIPE, SIGXFSZ),
        )

    def keep(self, program: int) -> None:
        self._program = program
        try:
            wire.send(self.control, wire.STARTED)
            while all(self._handlers[descriptor]() for descriptor, _ in self._poll.poll()):
                pass
        finally:
            self._kill_all()

    def _child_ended(self) -> bool:
        os.read(self._woken, 4096)
        ended, any_left = family.reap()
        if self._program in ended:
            wire.send(self.control, wire.EXITED, (ended[self._program], any_left))
            self._program = 0
        return any_left

    def _kill_all(self) -> None:
        if self._program:
            family.kill(-self._program)
        while family.reap()[1] and sum(map(family.kill, family.descendants())):
            if select.select([self._woken], [], [], 0.01)[0]:
                os.read(self._woken, 4096)
        if self._program:
            wire.send(self.control, wire.EXITED, (128 + SIGKILL, False))

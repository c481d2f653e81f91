"""Starting one confined command, in either tier."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from codemeld.sandbox import placeholders, rulesets, tracked, walls
from codemeld.sandbox.boundary import Boundary
from codemeld.sandbox.launcher import Launcher
from codemeld.sandbox.layout import absent_protected, lay_out
from codemeld.sandbox.pool import Pool
from codemeld.sandbox.process import Process
from codemeld.sandbox.set_aside import Inspection
from codemeld.sandbox.syscalls import Policy

ProtectedNow = Callable[[], Awaitable[Sequence[Path]]]


class Tier:
    def __init__(self, launcher: Launcher, *, broker: bool = False) -> None:
        self.launcher, self.broker = launcher, broker

    async def start(
        self,
        argv: Sequence[str],
        variables: Mapping[str, str],
        folder: Path,
        boundary: Boundary,
        session: str,
        pool: Pool,
        protected_now: ProtectedNow | None = None,
    ) -> Process:
        namespaces, rules = self.launcher.namespaces, boundary.rules
        loopback = namespaces and boundary.writable and not boundary.network
        network = [await self.launcher.private_network(session)] if loopback else []
        internet = boundary.writable and (boundary.network or namespaces)
        policy = Policy(rulesets.abi(), namespaces, self.broker, boundary.writable, internet)

        with ExitStack() as until_gone, ExitStack() as until_sent:
            if namespaces and boundary.writable:
                placeholders.hold(rules.root, until_gone)
            layout = lay_out(boundary, variables["TMPDIR"])
            if namespaces:
                built = walls.with_namespaces(layout, policy, until_sent)
            else:
                absent = absent_protected(rules) if boundary.writable else []
                built = walls.with_broker(layout, absent, policy, pool, until_sent)
            process = self.launcher.keeper([*built.descriptors, *network])
            process.until_gone.push(until_gone.pop_all())

        if boundary.writable:
            inspection = Inspection(rules, layout.protected)

            async def inspect() -> list[str]:
                return inspection.run(await protected_now() if protected_now else ())

            process.inspect = inspect
            process.may_change = lambda path: (
                not (rules.blocked(path) or rules.protected(path) or rules.reserved(path))
            )
        variables = dict(variables)
        tracked.advise(variables, layout, covered=namespaces)
        await process.begin((list(argv), variables, os.fspath(folder), built.for_keeper))
        return process

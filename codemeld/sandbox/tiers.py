"""Starting one confined command, in either tier."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from codemeld.paths.rules import PathRules
from codemeld.sandbox import rulesets, tracked, walls
from codemeld.sandbox.boundary import Boundary
from codemeld.sandbox.launcher import Launcher
from codemeld.sandbox.layout import Layout, absent_protected, lay_out
from codemeld.sandbox.placeholders import Placeholders
from codemeld.sandbox.pool import Pool
from codemeld.sandbox.process import Process
from codemeld.sandbox.set_aside import Inspection
from codemeld.sandbox.syscalls import Policy

ProtectedNow = Callable[[], Awaitable[Sequence[Path]]]


class Tier:
    """One way of confining the commands of one project."""

    def __init__(self, launcher: Launcher, pool: Pool, *, broker: bool) -> None:
        self.launcher, self.pool, self.broker = launcher, pool, broker
        self.placeholders = Placeholders(pool.root)

    def close(self) -> None:
        self.placeholders.release_if_unused()
        self.pool.close()

    async def start(
        self,
        argv: Sequence[str],
        variables: Mapping[str, str],
        folder: Path,
        boundary: Boundary,
        session: str,
        protected_now: ProtectedNow | None = None,
    ) -> Process:
        namespaces = self.launcher.namespaces
        loopback = namespaces and boundary.writable and not boundary.network
        # The keeper is forked while we work out its walls.
        process = self.launcher.keeper([await self.launcher.private_network(session)] if loopback else [])
        async with process.killed_on_error():
            if namespaces and boundary.writable:
                process.until_gone.enter_context(self.placeholders)
            layout = lay_out(boundary, variables["TMPDIR"])
            if boundary.writable:
                _guard(process, boundary.rules, layout, protected_now)
            variables = dict(variables)
            tracked.advise(variables, layout, covered=namespaces)
            internet = boundary.writable and (boundary.network or namespaces)
            policy = Policy(rulesets.abi(), namespaces, self.broker, boundary.writable, internet)
            with ExitStack() as until_sent:
                if namespaces:
                    built = walls.with_namespaces(layout, policy, until_sent)
                else:
                    absent = absent_protected(boundary.rules) if boundary.writable else []
                    built = walls.with_broker(layout, absent, policy, self.pool, until_sent)
                await process.begin(argv, variables, folder, built.for_keeper, built.descriptors)
        return process


def _guard(process: Process, rules: PathRules, layout: Layout, protected_now: ProtectedNow | None) -> None:
    """The server's part in keeping protected names free."""
    inspection = Inspection(rules, layout.protected)

    async def inspect() -> list[str]:
        return inspection.run(await protected_now() if protected_now else ())

    process.inspect = inspect
    process.may_change = lambda path: (
        not (rules.blocked(path) or rules.protected(path) or rules.reserved(path))
    )

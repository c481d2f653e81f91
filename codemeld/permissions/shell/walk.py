"""Follows a command as bash would run it, and lists its stages with the folders they may run in."""

import os
import re
from typing import NamedTuple

from codemeld.paths.rules import PathRules
from codemeld.permissions.shell import calls, guards, nodes
from codemeld.permissions.shell.expansion import expand, is_glob, unknown
from codemeld.permissions.shell.named_paths import NamedPaths
from codemeld.permissions.shell.nodes import Node, Unreadable, Word
from codemeld.permissions.shell.parser import MAX_COMMANDS, MAX_DEPTH, parse
from codemeld.permissions.shell.places import NOWHERE, Place, move
from codemeld.permissions.shell.stage import Stage

MAX_PLACES = 8
MAX_ARGUMENTS = 10_000

Places = set[Place]
Outcome = tuple[Places, Places]  # where the shell may be after success, and after failure

_MOVES = ("cd", "pushd", "popd")
_UNKNOWN_SYNTAX = "uses syntax that can run text as code"


def stages(command: str, folder: str, rules: PathRules, *, confined: bool) -> list[Stage]:
    walk = _Walk(NamedPaths(rules, confined=confined))
    try:
        walk.run(parse(command), {Place(folder)}, _Streams())
    except (Unreadable, RecursionError, UnicodeError) as error:
        why = error if isinstance(error, Unreadable) else "it is nested too deeply, or is not text"
        refused = [stage for stage in walk.found if stage.refusals]
        return [*refused, Stage(command, folder, traits={"untold"}, unknowns=[f"cannot be read: {why}"])]
    return walk.found


class _Streams(NamedTuple):
    """What the constructs around a stage have connected it to."""

    redirects: tuple[Stage, ...] = ()
    feed: tuple[Stage, ...] | None = None  # the stages in front of it in a pipeline
    simple_feed: bool = True  # whether their texts say all about what they print


class _Walk:
    def __init__(self, paths: NamedPaths) -> None:
        self.found: list[Stage] = []
        self._paths = paths
        self._settings: list[str] = []  # the stages so far that changed the shell
        self._variables: set[str] = set()  # those that the command made itself
        self._disturbed = False  # an earlier stage made or removed files
        self._moves = 0
        self._depth = 0
        self._budget = MAX_COMMANDS
        self._arguments = MAX_ARGUMENTS

    def run(self, node: Node, places: Places, streams: _Streams) -> Outcome:
        places = places if len(places) <= MAX_PLACES else {NOWHERE}
        match node:
            case nodes.Command():
                outcomes = [self._command(node, place, streams) for place in sorted(places, key=str)]
                return set().union(*(ok for ok, _ in outcomes)), set().union(
                    *(failed for _, failed in outcomes)
                )
            case nodes.Sequence(steps):
                return self._sequence(steps, places, streams)
            case nodes.Pipeline(parts):
                start, simple = len(self.found), streams.simple_feed
                for at, part in enumerate(parts):
                    feed = (*(streams.feed or ()), *self.found[start:])
                    self._apart(
                        part, places, streams._replace(feed=feed, simple_feed=simple) if at else streams
                    )
                    simple = simple and isinstance(part, nodes.Command) and len(self.found) - start == at + 1
            case nodes.Subshell(body):
                self._apart(body, places, streams)
            case nodes.Not(body):
                ok, failed = self.run(body, places, streams)
                return failed, ok
            case nodes.Redirected(body, redirects):
                parts_ = [part for place in places for part in self._redirects(redirects, place, streams)]
                ok, failed = self.run(body, places, streams._replace(redirects=(*streams.redirects, *parts_)))
                return ok, failed | places if parts_ else failed
            case nodes.If(condition, then, otherwise):
                ok, failed = self.run(condition, places, streams)
                taken, other = (
                    self._branch(then, ok, places, streams),
                    self._branch(otherwise, failed, places, streams),
                )
                return taken[0] | other[0], taken[1] | other[1]
            case nodes.Loop(body):
                before = (self._moves, len(self._settings), self._disturbed)
                self.run(body, places, streams)
                places = places if self._moves == before[0] else places | {NOWHERE}
                if before != (self._moves, len(self._settings), self._disturbed):
                    self.run(body, places, streams)  # as a later round finds things
            case nodes.Function(name, body):
                refusals = ["is a fork bomb, which is refused in every mode"] * guards.is_fork_bomb(node)
                self.found.append(
                    Stage(f"{name}()", None, unknowns=["defines a function"], refusals=refusals)
                )
                self._apart(body, places, streams)
            case nodes.Unclear(text, body):
                self.found.append(Stage(text, None, unknowns=[_UNKNOWN_SYNTAX]))
                return self.run(body, places, streams)
        return places, places

    def _sequence(self, steps: list[tuple[str, Node]], places: Places, streams: _Streams) -> Outcome:
        ok, failed = places, set[Place]()
        for operator, step in steps:
            reached = ok if operator == "&&" else failed if operator == "||" else ok | failed
            places = ok | failed or places
            step_ok, step_failed = self._branch(step, reached, places, streams)
            ok, failed = (
                step_ok | (ok if operator == "||" else set()),
                step_failed | (failed if operator == "&&" else set()),
            )
        return ok, failed

    def _branch(self, node: Node, reached: Places, otherwise: Places, streams: _Streams) -> Outcome:
        """What cannot be reached is judged all the same."""
        outcome = self.run(node, reached or otherwise, streams)
        return outcome if reached else (set(), set())

    def _apart(self, node: Node, places: Places, streams: _Streams) -> None:
        """In a subshell, whose folder does not outlast it."""
        moves = self._moves
        self.run(node, places, streams)
        self._moves = moves

    def _substitutions(self, words: list[Word], place: Place, streams: _Streams) -> None:
        for word in words:
            for expansion in word.expansions:
                if expansion.runs is not None:
                    self._apart(expansion.runs, {place}, streams)

    def _is_text(self, word: Word) -> bool:
        return all(
            each.kind in ("status", "output") or each.name in self._variables for each in word.expansions
        )

    def _redirects(self, redirects: list[nodes.Redirect], place: Place, streams: _Streams) -> list[Stage]:
        self._substitutions([redirect.target for redirect in redirects], place, streams)
        parts = []
        for redirect in redirects:
            if part := self._paths.redirect(redirect, place.folder and os.path.realpath(place.folder)):
                part.varies = bool(redirect.target.expansions)
                part.unknowns += (
                    [] if self._is_text(redirect.target) else ["is given text that is not literal"]
                )
                parts.append(part)
        return parts

    def _command(self, command: nodes.Command, place: Place, streams: _Streams) -> Outcome:
        self._budget -= 1
        self._arguments -= len(command.words)
        if self._budget < 0 or self._arguments < 0:
            raise Unreadable(f"it holds over {MAX_COMMANDS} commands or {MAX_ARGUMENTS} words")
        self._substitutions(command.words, place, streams)
        own = self._redirects(command.redirects, place, streams)
        streams = streams._replace(redirects=(*streams.redirects, *own))
        folder = place.folder and os.path.realpath(place.folder)
        count = next(
            (at for at, w in enumerate(command.words) if not calls.ASSIGNMENT.match(w.shape)),
            len(command.words),
        )
        assignments, written = command.words[:count], command.words[count:]
        words = [each for word in written for each in self._expand(word, folder)]
        name = words[0].text if words and not words[0].expansions else None
        risky = [word for word in assignments if not calls.harmless(word)]

        outcome = {place}, {place}
        if not words:
            found = [self._assignment(risky, folder)]
        elif name in _MOVES:
            found, outcome = self._move(words, place, may_fail=bool(own))
        else:
            found = calls.stages_of(words, self._call(command, written, folder, streams))
            if name == "exit" and len(words) <= 2 and not own:
                outcome = set(), set()
        if words and risky:
            found = [self._with_variables(risky, words, found, folder)]
        for stage in found:
            self._record(stage, streams)
        return outcome

    def _expand(self, word: Word, folder: str | None) -> list[Word]:
        words = expand(word, None if self._paths.confined else folder)
        self._arguments -= len(words) - 1
        # A file that is made on the way could be named like a flag.
        could_be_flag = self._disturbed and is_glob(word) and word.text[0] in "*?[-+{"
        return [unknown(word)] if could_be_flag else words

    def _call(
        self, command: nodes.Command, written: list[Word], folder: str | None, streams: _Streams
    ) -> calls.Call:
        def script(text: str, start: str | None) -> list[Stage]:
            self._depth += 4
            outer, self.found, moves = self.found, [], self._moves
            try:
                self.run(parse(text, min(self._depth, MAX_DEPTH)), {Place(start)}, inner)
                return self.found
            finally:
                self.found, self._moves = outer, moves
                self._depth -= 4

        redirected = any(re.match(r"0?<", part.text) for part in streams.redirects)
        closed = any(each.operator == "<" for each in command.redirects)
        documents = [each.target for each in command.redirects if each.operator.startswith("<<")]
        piped = streams.feed is not None and not redirected and not closed
        inner = _Streams(feed=streams.feed if piped else None, simple_feed=False)
        return calls.Call(
            folder, written, piped, documents[-1] if documents else None, script, self._is_text, self._paths
        )

    def _assignment(self, risky: list[Word], folder: str | None) -> Stage:
        """Programs never see a new variable that is not exported, and bash's own are in capitals."""
        stage = Stage(calls.join(risky), folder, free=True, read_only=True)
        for word in risky:
            name = word.text.partition("=")[0]
            if not self._is_text(word) or not name.isidentifier():
                stage.unknowns.append(calls.NOT_LITERAL)
            if name.islower() and name not in os.environ and name != "histchars":
                self._variables.add(name)
            else:
                stage.sets, stage.varies = True, stage.varies or bool(word.expansions)
                stage.concerns.append(f"sets {name}, which may change what runs")
        return stage

    def _with_variables(
        self, risky: list[Word], words: list[Word], inner: list[Stage], folder: str | None
    ) -> Stage:
        stage = Stage(
            calls.join([*risky, *words]), folder, sets=any(each.sets or each.moves for each in inner)
        )
        for word in risky:
            name, _, value = word.text.partition("=")
            stage.concerns.append(f"sets {name}, which may change what runs")
            stage.unknowns += [calls.NOT_LITERAL] if word.expansions else []
            self._paths.argument(stage, value, folder)
        for each in inner:
            stage.absorb(each)
        return stage

    def _move(self, words: list[Word], place: Place, *, may_fail: bool) -> tuple[list[Stage], Outcome]:
        self._moves += 1
        targets = move(place, words[0].text, words[1:])
        found = []
        for target in sorted(targets, key=str):
            folder = target.folder and os.path.realpath(target.folder)
            stage = Stage(calls.join(words), folder, ("cd",), read_only=True, moves=True)
            if folder and self._paths.rules.blocked(folder):
                stage.unknowns.append(f"enters {folder}, which is blocked")
            found.append(stage)
            may_fail = may_fail or not (folder and os.path.isdir(folder) and os.access(folder, os.X_OK))
        # Bash also refuses `missing/..`, which leads to a folder that exists.
        may_fail = may_fail or self._disturbed or any(re.search(r"[^./]/+\.\.", word.text) for word in words)
        return found, (targets, {place} if may_fail else set())

    def _record(self, stage: Stage, streams: _Streams) -> None:
        for part in streams.redirects:
            stage.absorb(part)
            stage.text = f"{stage.text} {part.text}".lstrip()
            stage.read_only &= part.read_only
            if part.folder != stage.folder:
                stage.text += f" # from {part.folder}"
        if not stage.placed:
            self._place(stage, streams)
        self._disturbed |= (
            stage.disturbs or "deletes" in stage.traits or not all(p.read_only for p in streams.redirects)
        )
        self.found.append(stage)

    def _place(self, stage: Stage, streams: _Streams) -> None:
        """What the stages before it mean for a stage. One from a nested script has been through this."""
        stage.placed = True
        if stage.folder is None and not stage.unknowns and stage.text:
            stage.unknowns.append("runs in a folder that cannot be told")
        if self._settings:
            stage.concerns.append(f"runs after `{self._settings[-1]}`")
        feed = streams.feed or ()
        if "downloaded" in stage.traits and any("network" in each.traits for each in feed):
            stage.unknowns.append("runs what was just downloaded")
        else:
            stage.traits.discard("downloaded")
        # What is piped into an interpreter is its program, so an exact grant takes it in.
        if feed and (stage.concerns or not stage.subjects or not stage.known):
            stage.varies |= not streams.simple_feed or any(each.varies or each.unknowns for each in feed)
            stage.before = "".join(f"{each.text} | " for each in feed)
        stage.before = "".join(f"{setting}; " for setting in self._settings) + stage.before
        if stage.sets:
            self._settings.append(stage.text)

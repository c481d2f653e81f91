"""Sorts a program's arguments into subcommand, flags, text and operands, by the table of programs."""

import re
from collections import deque

from codemeld.permissions.shell import programs
from codemeld.permissions.shell.nodes import Word
from codemeld.permissions.shell.programs import ALWAYS, Program, Trait, among

_UNKNOWN = Program(role="exact")
_LOOPBACK = re.compile(r"(?:https?://)?(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(?::\d+)?(?:[/?].*)?|\d+")
_URL = re.compile(r"[\w+]+://")
# Other flags may have optional values, and then what follows them is a flag of its own.
_SURELY_VALUED = ("-m", "--message", "-e", "--regexp", "--body", "--title")
_MAX_FLAG = 200


class Usage:
    """One reading of a command's arguments. Where two readings are possible, both are kept."""

    def __init__(self, name: str, arguments: list[Word]) -> None:
        self.known = name in programs.NAMES and " " not in name
        self._key = name
        self.program = programs.program(name) if self.known else _UNKNOWN
        self.subcommand: list[str] = []
        self.flags: list[tuple[str, str]] = []  # each with its value, if it has one
        self.operands: list[Word] = []
        self.values: list[str] = []  # what may name a file, beside the operands
        self.scripts: list[Word] = []  # patterns, and programs in the tool's own language
        self.messages: list[Word] = []  # values that are only ever text
        self.folders: list[Word] = []
        self.inner: list[Word] = []  # the command that this one runs
        self.essential = arguments  # without the leading flags that change nothing
        self.concerns: list[str] = []
        self.traits: set[Trait] = set()
        self.untold = False  # the subcommand is not literal
        self._rest = deque(arguments)
        self._sure = True  # that the next word is not the value of a flag we do not know
        if self.known:
            self._follow_alias()
            self._find_subcommand()
        self._read_rest()
        self._judge_operands()
        self._find_traits()

    def has(self, flags: programs.Flags) -> bool:
        return ALWAYS in flags or any(among(flag, flags) for flag, _ in self.flags)

    def _follow_alias(self) -> None:
        if self.program.same_as:
            name, *words = self.program.same_as.split()
            self._rest.extendleft(map(Word.of, reversed(words)))
            self._key, self.program, self.subcommand = name, programs.program(name), []

    def _find_subcommand(self) -> None:
        while self._rest and programs.has_subcommands(self._key):
            word = self._rest.popleft()
            if word.expansions:
                self._rest.appendleft(word)
                self.untold = self.program.role == "ordinary" and f"{self._key} *" not in programs.NAMES
                return
            key = f"{self._key} {word.text}"
            if word.text.startswith(("-", "+")) and key not in programs.NAMES:
                self._flag(word, strict=True)
                continue
            if not self.program.inherit and not self.subcommand and not self.concerns:
                self.essential, self.flags = [word, *self._rest], []
            self.subcommand.append(word.text)
            self._sure = True
            if key not in programs.NAMES or " " in word.text:
                key = f"{self._key} *"
            if key not in programs.NAMES:
                self.known, self.program = False, _UNKNOWN
                self.values.append(word.text)
                return
            if key.endswith("*"):
                self.values.append(word.text)
            self._key, self.program = key, programs.program(key)
            if key.endswith("*") and self.program.same_as:
                self._rest.appendleft(word)
            self._follow_alias()

    def _read_rest(self) -> None:
        program, past_dashes = self.program, False
        wraps = program.role in ("wrapper", "runner", "launcher")
        while self._rest:
            word = self._rest.popleft()
            is_flag = word.text.startswith("-") and word.text != "-" and program.role != "printer"
            if word.text == "--" and not past_dashes and program.role != "printer":
                past_dashes = True
                self._note("--", "", strict=False)
            elif is_flag and not past_dashes:
                self._flag(word, strict=wraps or program.strict)
            elif wraps and len(self.operands) >= program.skip:
                self.inner = [word, *self._rest]
                return
            else:
                self.operands.append(word)
                if is_flag:  # for the program behind this one, or the dashes were a flag's value
                    self._passed_on(word)
                if wraps and len(self.operands) == program.skip:
                    past_dashes = past_dashes or program.role == "wrapper"

    def _passed_on(self, word: Word) -> None:
        for flag, value in self._split(word.text):
            self._note(flag, value or "", strict=False)
            self.values += [value] if value else []

    def _split(self, text: str) -> list[tuple[str, str | None]]:
        """The flags in one word, with the value that is attached to the last."""
        program = self.program
        flag, equals, value = text.partition("=")
        if program.long_flags and flag.startswith("--") and flag not in program.options:
            flag = flag[1:]
        if program.long_flags or text.startswith(("--", "+")) or (len(flag) > 2 and self._is_listed(flag)):
            return [(flag, value if equals else None)]
        if text[1:].isdigit():
            return []
        if text[:2] in program.counted and text[2:].isdigit():
            return [(text[:2], text[2:])]
        found: list[tuple[str, str | None]] = []
        for at, letter in enumerate(text[1:_MAX_FLAG], 2):
            if self._takes_value("-" + letter) or not (letter.isalnum() or self._is_listed("-" + letter)):
                return [*found, ("-" + letter, text[at:] or None)]
            found.append(("-" + letter, None))
        return found

    def _takes_value(self, flag: str) -> bool:
        return flag in self.program.values or flag in self.program.text or flag in self.program.folder

    def _is_listed(self, flag: str) -> bool:
        return flag in self.program.options or self._takes_value(flag)

    def _flag(self, word: Word, *, strict: bool) -> None:
        program, sure = self.program, self._sure
        if len(word.text) > _MAX_FLAG and not re.match(r"--[\w-]+=|-\w\W", word.text):
            sure = sure and self._takes_value(word.text[:2])
            self.concerns += [] if sure else ["has a flag too long to read"]
        self._sure = True
        for flag, attached in self._split(word.text):
            if flag in program.executes:
                self.inner += [] if self.inner else self._until_terminator()
            value = (
                None if attached is None else Word(attached, word.shape[-len(attached) :], word.expansions)
            )
            if value is None and self._takes_value(flag) and self._rest:
                value = self._rest.popleft()
                if value.text.startswith("-") and not (sure and flag in _SURELY_VALUED):
                    self._passed_on(value)
            elif value is None and flag in program.counted and self._rest and self._rest[0].text.isdigit():
                value = self._rest.popleft()
            self._note(flag, value.text if value else "", strict=strict)
            if not self._is_listed(flag):
                sure = sure and attached is not None
                self._sure = attached is not None
                self.values += self._attached_names(word.text, flag)
            if value is None:
                continue
            if flag in program.folder:
                self.folders.append(value)
                self.concerns += [] if sure else [f"uses `{flag}` where it may be another flag's value"]
            elif flag in program.gives_script and flag in program.text:
                self.scripts.append(value)
            elif flag in program.text and sure:
                # An expansion in the flag's own name could make it any flag.
                if attached is None or not re.search(r"[$`]", word.text[: -len(attached) or None]):
                    self.messages.append(value if attached is None else word)
            else:
                self.values.append(value.text)

    @staticmethod
    def _attached_names(text: str, flag: str) -> list[str]:
        """What follows a short flag that we do not know may be its value."""
        rest = text[text.find(flag[-1]) + 1 :] if len(flag) == 2 else ""
        return [rest] if len(rest) > 1 else []

    def _until_terminator(self) -> list[Word]:
        words = list(self._rest)
        return words[: next((at for at, word in enumerate(words) if word.text in (";", "+")), len(words))]

    def _note(self, flag: str, value: str, *, strict: bool) -> None:
        program = self.program
        if program.harmless and re.fullmatch(program.harmless, f"{flag} {value}"):
            return
        self.flags.append((flag, value))
        dangers = (program.risky, program.executes, program.deletes, program.rewrites)
        if self._is_listed(flag):
            risky = any(flag in flags for flags in dangers)
        else:
            long = "-" + flag if program.long_flags and len(flag) > 3 else flag
            common = flag != "--" and program.role != "free" and among(long, programs.COMMON_RISKS)
            risky = common or any(among(flag, flags) for flags in dangers)
        if risky:
            self.concerns.append(f"uses `{flag}`, which can write, run or force more than the plain command")
        elif strict and not self._is_listed(flag) and flag != "--":
            self.concerns.append(f"uses `{flag}`, which codemeld does not know there")

    def _judge_operands(self) -> None:
        program = self.program
        if program.script and not self.has(program.gives_script) and self.operands:
            self.scripts.append(self.operands.pop(0))
        if any(not re.fullmatch(program.script, script.text, re.DOTALL) for script in self.scripts):
            self.concerns.append("has a script that may write, run or reveal something")
        for operand in self.operands:
            if program.risky_operand and re.search(program.risky_operand, operand.text):
                self.concerns.append(f"has the argument `{operand.text}`, which makes it another operation")
                self.traits.update([program.operand_means] if program.operand_means else [])
            elif program.role in ("ordinary", "targets", "reader") and _URL.match(operand.text):
                self.concerns.append("names an address")
        if program.max_files is not None and len(self.operands) > program.max_files:
            self.concerns.append("writes its last argument")
        if len(self.folders) > 1:
            self.concerns.append("names its folder twice")

    def _find_traits(self) -> None:
        program = self.program
        local = program.hosts and self.operands and all(_LOOPBACK.fullmatch(w.text) for w in self.operands)
        offline = any(flag in programs.OFFLINE for flag, _ in self.flags)
        if self.has(program.network) and not local and not offline:
            self.traits.add("network")
        spared = any(flag in program.spared_by for flag, _ in self.flags)
        if self.has(program.deletes - {ALWAYS} if spared else program.deletes):
            self.traits.add("deletes")
        if self.has(program.rewrites):
            self.traits.add("rewrites")

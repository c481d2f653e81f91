"""One program run, and everything about it that a verdict depends on."""

from typing import Literal

from msgspec import Struct

# untold: its program cannot be told beforehand. downloaded: it runs what it is piped from the network.
Trait = Literal["network", "deletes", "rewrites", "untold", "downloaded"]


class Stage(Struct):
    """Each list of reasons holds phrases that follow the stage's text, as in "`x` writes y"."""

    text: str  # alike however it was spelled
    folder: str | None  # resolved; none when it cannot be told
    subjects: tuple[str, ...] = ()  # a plain grant for each of them covers it
    before: str = ""  # the stages that decide what it does; with `text`, the subject of an exact grant
    known: bool = True  # for a program that is not in the table, a plain grant is the wide one
    free: bool = False  # it needs no grant, unless there is a reason below
    read_only: bool = False
    moves: bool = False  # a `cd`, to `folder`
    sets: bool = False  # it changes the shell for the stages after it
    varies: bool = False  # its text holds a message that is not literal, so no exact grant fits
    disturbs: bool = False  # it makes or removes files by name
    placed: bool = False  # the stages before it have been taken into account
    paths: list[str] = []  # what it names, resolved; a plain grant's scope must hold them
    traits: set[Trait] = set()
    concerns: list[str] = []  # why only an exact grant covers it
    unknowns: list[str] = []  # why no grant covers it
    refusals: list[str] = []  # why it never runs

    def absorb(self, other: "Stage") -> None:
        """Take on what is known about a part of this stage."""
        self.varies |= other.varies
        self.disturbs |= other.disturbs
        self.paths += other.paths
        self.traits |= other.traits
        self.concerns += other.concerns
        self.unknowns += other.unknowns
        self.refusals += other.refusals

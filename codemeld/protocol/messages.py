"""The `codemeld/…` messages: their parameters, their results and who sends them."""

from typing import Literal, NamedTuple

from codemeld.protocol.asks import Answer, FileReview
from codemeld.protocol.events import AnyEvent
from codemeld.protocol.values import Mode, Position, Problem, Range, Value

VERSION = 1


class ChatParams(Value):
    chat: str  # chosen by the client, one for each chat that it shows


class OpenParams(ChatParams):
    session: str | None = None  # resume this one
    latest: bool = False  # resume this folder's latest
    mode: Mode | None = None
    model: str | None = None


class Attachment(Value):
    """A file, an image or a folder has a `path`. So has a selection, with its `range`."""

    kind: Literal["file", "selection", "diagnostics", "diff", "output"]
    path: str | None = None
    range: Range | None = None
    text: str | None = None  # output, or a selection in a buffer with no file
    label: str | None = None
    problems: list[Problem] = []  # diagnostics


class PromptParams(ChatParams):
    text: str
    attachments: list[Attachment] = []


class AnswerParams(Answer, kw_only=True):
    chat: str
    id: int


class ConfigureParams(ChatParams):
    mode: Mode | None = None
    model: str | None = None


class CompleteParams(ChatParams):
    text: str  # the draft, up to the cursor


class Completion(Value):
    text: str
    detail: str | None = None


class Completions(Value):
    word: str  # the end of the draft that an item replaces
    items: list[Completion]


class RewriteParams(ChatParams):
    path: str
    range: Range
    instruction: str


class ReviewParams(ChatParams):
    id: int


class Review(Value):
    files: list[FileReview]


class SessionInfo(Value):
    id: str
    root: str
    title: str
    updated: float


class Sessions(Value):
    sessions: list[SessionInfo]


class EventParams(ChatParams):
    event: AnyEvent


class SaveParams(Value):
    uri: str
    version: int  # a buffer that has moved on since is not saved


class DiagnosticsParams(Value):
    uris: list[str] = []  # none: every open document


class Diagnostics(Value):
    problems: list[Problem]


class NavigateParams(Value):
    kind: Literal["definition", "references"]
    uri: str
    position: Position


class Places(Value):
    places: list[Problem]


class Done(Value):
    """False, and so absent, when there was nothing to do: a late answer, no turn to cancel."""

    done: bool = False


class Empty(Value):
    pass


class Message(NamedTuple):
    sender: Literal["client", "server"]
    params: type[Value]
    result: type[Value] | None  # None for a notification


MESSAGES = {
    "codemeld/open": Message("client", OpenParams, Done),
    "codemeld/close": Message("client", ChatParams, Done),
    "codemeld/prompt": Message("client", PromptParams, Done),
    "codemeld/answer": Message("client", AnswerParams, Done),
    "codemeld/cancel": Message("client", ChatParams, Done),
    "codemeld/configure": Message("client", ConfigureParams, Done),
    "codemeld/complete": Message("client", CompleteParams, Completions),
    "codemeld/rewrite": Message("client", RewriteParams, Done),
    "codemeld/review": Message("client", ReviewParams, Review),
    "codemeld/sessions": Message("client", Empty, Sessions),
    "codemeld/event": Message("server", EventParams, None),
    "codemeld/save": Message("server", SaveParams, Done),
    "codemeld/diagnostics": Message("server", DiagnosticsParams, Diagnostics),
    "codemeld/navigate": Message("server", NavigateParams, Places),
}

"""A plan: approved, or sent back with the user's edits and comments on its lines."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from codemeld.protocol.asks import Answer, Choice, LineComment
from codemeld.protocol.events import Ask
from codemeld.terminal import diffs, programs
from codemeld.terminal.dialogs import Dialog
from codemeld.terminal.markdown import rendered
from codemeld.terminal.text import ASKING, BOLD, DIM, Line, clip, paragraphs, wrap
from codemeld.terminal.transcript import Transcript
from codemeld.terminal.view import Question, View

EDIT = Choice("edit plan", "Edit it in your editor", "e")
COMMENT = Choice("comment on plan", "Comment on a line", "c")


class PlanReview(Dialog):
    def __init__(self, ask: Ask, view: View, transcript: Transcript) -> None:
        super().__init__(ask, view, transcript)
        self._plan = ask.plan or ""
        self._comments: dict[int, str] = {}
        # In the scrollback, where it can still be read while the work goes on.
        width = view.width()
        transcript.put(rendered(self._plan, width))
        if ask.diff:
            transcript.put([[(BOLD, "Changed in this revision")], *diffs.drawn(ask.diff, width)])
        if ask.comments:
            earlier = self._noted({comment.line: comment.text for comment in ask.comments}, width)
            transcript.put([[(BOLD, "Your comments on lines that did not change")], *earlier])

    def choices(self) -> Sequence[Choice]:
        return [*self.ask.choices, EDIT, COMMENT]

    def body(self, width: int) -> list[Line]:
        edited = paragraphs("You have edited it.", width, DIM) if self._plan != self.ask.plan else []
        return edited + self._noted(self._comments, width)

    async def follow(self, choice: Choice) -> Answer | None:
        if choice in (EDIT, COMMENT):
            await (self._edit() if choice is EDIT else self._comment())
            self.question.printed = False
            return None
        if answer := await super().follow(choice):
            answer.plan = self._plan if self._plan != self.ask.plan else None
            answer.comments = [LineComment(line, text) for line, text in sorted(self._comments.items())]
        return answer

    async def _edit(self) -> None:
        plan = await programs.edit(self.view, self._plan, ".md")
        if plan != self._plan:
            self._comments = moved(self._comments, self._plan, plan)
            self._plan = plan
            self.transcript.divide("The plan, as you edited it")
            self.transcript.put(rendered(plan, self.view.width()))

    async def _comment(self) -> None:
        lines = [
            Choice(str(number), f"{number:>3}  {line}", detail=self._comments.get(number))
            for number, line in enumerate(self._plan.split("\n"), 1)
            if line.strip()
        ]
        if line := await self.view.pick(Question("Comment on which line?", choices=lines)):
            question = Question("Your comment", lambda width: paragraphs(line.label, width))
            if (text := await self.view.line(question, line.detail or "")) is not None:
                self._comments[int(line.id)] = text.strip()
                self._comments = {number: text for number, text in self._comments.items() if text}

    def _noted(self, comments: dict[int, str], width: int) -> list[Line]:
        lines, rows = self._plan.split("\n"), []
        for number, text in sorted(comments.items()):
            rows.append(clip([(DIM, f"{number:>3}  {''.join(lines[number - 1 : number])}")], width))
            rows += wrap([(ASKING, f"“{text}”")], width, [("", "     ")])
        return rows


def moved(comments: dict[int, str], before: str, after: str) -> dict[int, str]:
    """Comments follow their lines. One whose line is gone stays where that line was."""
    old, new = (text.removesuffix("\n").split("\n") for text in (before, after))
    result: dict[int, str] = {}
    for _, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        for number in sorted(number for number in comments if start < number <= end):
            line = max(min(new_start + number - start, new_end), 1)
            result[line] = f"{result.get(line, '')} {comments[number]}".lstrip()
    return result

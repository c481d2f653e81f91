"""Reviewing changes that are in the files already."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from codemeld.agent.chat import Chat
from codemeld.agent.commands import Command
from codemeld.agent.undo.ledger import Ledger, files_of
from codemeld.agent.undo.reverting import Reverting, collisions
from codemeld.errors import UsageError
from codemeld.protocol.asks import Choice, HunkAnswer
from codemeld.protocol.display import counted, escaped
from codemeld.protocol.events import Ask, Changed, Reverted
from codemeld.workspace.changes import Draft
from codemeld.workspace.review import Review
from codemeld.workspace.undo.steps import Step, is_folder
from codemeld.workspace.workspace import NEW_FILE_MODE, to_bytes

MAX_FILES = 200

KEEP = Choice("accept", "Keep all", "y")
BY_HUNK = Choice("hunks", "Review hunk by hunk", "h")
REVERT = Choice("deny", "Revert all", "r")


async def diff(chat: Chat, argument: str) -> None:
    if argument.lower() not in ("", "turn"):
        raise UsageError("Use /diff for this session's changes, or /diff turn for the last turn's.")
    ledger = Ledger(chat.session.stored())
    changes = ledger.standing()
    if argument:
        changes = ledger.standing(turn.changes[0].seq) if (turn := ledger.latest_turn()) else []
    await review_changes(chat, changes)


async def review_changes(chat: Chat, changes: Sequence[Changed], why: str = "") -> None:
    """With `why`, the user did not ask for it."""
    reverting = Reverting(chat.project)
    steps = {Path(step.path): step for step in await reverting.plan(files_of(changes))}
    drafts: list[Draft] = []
    others = []
    for step in steps.values():
        if (step.acts or step.obstacle) and not is_folder(step.now or step.wanted):
            if len(drafts) < MAX_FILES and (draft := _draft(reverting, step)):
                drafts.append(draft)
            else:
                others.append(chat.project.workspace.name(step.path))
    listed = ", ".join(others[:MAX_FILES]) + ", …" * (len(others) > MAX_FILES)
    notes = [f"Changed too, but not shown (/undo covers them): {listed}"] * bool(others)
    notes += reverting.uncovered(changes)
    if not drafts:
        chat.notify("\n".join([why or "There are no changes to review.", *notes]))
        return
    review = Review(chat.project.workspace, drafts, applied=True)
    files = await review.files()
    title = f"{counted(sum(len(file.hunks) for file in files), 'change')} in {counted(len(files), 'file')}"
    body = escaped("\n".join(filter(None, [why, *notes])))
    ask = Ask(
        "review", title, [KEEP, BY_HUNK, REVERT], body=body, solicited=not why, files=files, applied=True
    )
    answer = await chat.ask(ask, review)
    if answer.choice == BY_HUNK.id:
        await _settle(chat, review, {hunk.id: hunk for hunk in answer.hunks}, steps)
    elif answer.choice == REVERT.id:
        await _settle(chat, review, review.all(accept=False), steps)


def _draft(reverting: Reverting, step: Step) -> Draft | None:
    """The file without the agent's changes and with them, so that the user's own are in no hunk."""
    before, after = step.collided if step.obstacle and step.collided else (step.wanted, step.now)
    if step.obstacle and (not step.collided or (step.now and reverting.text_of(step.now) is None)):
        return None
    base, text = reverting.text_of(before), reverting.text_of(after)
    if base == text or (before and base is None) or (after and text is None):
        return None
    return Draft(Path(step.path), base, text)


async def _settle(
    chat: Chat, review: Review, answers: Mapping[int, HunkAnswer], planned: Mapping[Path, Step]
) -> None:
    keep, reverting = chat.project.checkpoints.keep, Reverting(chat.project)
    steps, remarks = [], []
    for draft in review.drafts:
        outcome = await review.outcome(draft, answers)
        remarks += [f"{chat.project.workspace.name(draft.path)}: {remark}" for remark in outcome.remarks]
        if outcome.changes_file:
            current, original = outcome.current, planned[draft.path].original
            mode = current.mode if current else original.mode if original else NEW_FILE_MODE
            now = keep(current.data, mode) if current else None
            wanted = None if outcome.text is None else keep(to_bytes(outcome.text), mode)
            steps.append(
                Step(str(draft.path), [], now, wanted, current if current and current.buffer else None)
            )
    if steps:
        await reverting.apply(steps, Reverted([]), chat.emit)
    if remarks:
        what = "reviewed your changes, and the rejected ones were taken out:\n" + "\n".join(remarks)
        chat.agent.tell(reverting.for_model(what.removesuffix("."), steps))
    commented = any(answer.comment for answer in answers.values())
    lines = [
        *remarks,
        reverting.result(steps),
        "The model gets your comments with your next message." * commented,
    ]
    chat.notify("\n".join(filter(None, lines)) or "Kept all.", "warning" if collisions(steps) else "info")


COMMANDS = [
    Command(
        "diff",
        "review the changes so far, and revert some",
        diff,
        "[turn]",
        between_turns=True,
        options=["turn"],
    )
]

"""The edits of one response as one proposal: judged, reviewed where the mode says so, then made."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from codemeld.agent.failures import described
from codemeld.agent.gate import approval, tracking
from codemeld.agent.gate.call import Call
from codemeld.permissions.verdict import Verdict
from codemeld.protocol.asks import Answer, Choice, HunkAnswer
from codemeld.protocol.display import counted, escaped
from codemeld.protocol.events import Ask
from codemeld.protocol.values import Mode
from codemeld.tools.base import EditTool, Result
from codemeld.workspace.changes import ChangeSet, Draft
from codemeld.workspace.review import Outcome, Review, readable
from codemeld.workspace.text import hunks
from codemeld.workspace.workspace import digest

ACCEPT = Choice("accept", "Accept all", "y")
ACCEPT_AND_GO_ON = Choice("auto", "Accept all, and switch to Auto edits", "a")
BY_HUNK = Choice("hunks", "Review hunk by hunk", "h")
REJECT = Choice("deny", "Reject all", "n")
EXPLAIN = Choice("explain", "Reject all, and say why", "r", input="Tell the model why")
REFINE = Choice(EXPLAIN.id, "Refine", "r", input="What should be different?")

Staged = dict[Path, list[tuple[Call, Verdict]]]


async def settle(calls: Sequence[Call]) -> list[str]:
    """End every call. Returns the names of the files that changed."""
    workspace = calls[0].workspace
    changes = ChangeSet(workspace)
    staged: Staged = {}
    for call in calls:
        call.begin()
        try:
            verdict = await _stage(call, changes)
            staged.setdefault(call.target, []).append((call, verdict))
        except Exception as error:
            call.end(Result(described(error, call.project.home), failed=True))

    asked, unasked = [], []
    for draft in (changes.drafts[path] for path in staged):
        if draft.text == draft.base or all(verdict.decision != "ask" for _, verdict in staged[draft.path]):
            unasked.append(draft)
        elif _operation(draft) in calls[0].chat.turn.denied:
            _record(staged[draft.path], REJECT.id)
            _reject(staged[draft.path], Answer(choice=REJECT.id), "rejected this edit earlier in the turn")
        else:
            asked.append(draft)
    free = Review(workspace, unasked)
    landed = []
    if asked:
        landed += await _review(Review(workspace, asked), staged)
    for draft in free.drafts:
        landed.append(await _land(free, draft, free.all(accept=True), staged))
    return [workspace.name(outcome.path) for outcome in landed if outcome and outcome.changes_file]


async def _stage(call: Call, changes: ChangeSet) -> Verdict:
    tool = call.tool
    assert isinstance(tool, EditTool)
    effects = tool.effects(call)
    verdict = await approval.verdict_on(call, effects, remembering=False)
    if verdict.decision == "allow" and tool.always_reviewed:
        verdict = Verdict("ask", "")
    if verdict.decision != "ask" or not call.chat.ask.attended:
        approval.enforce(call, effects, verdict)
    call.effects = effects
    await tool.stage(changes, call)
    return verdict


async def _review(review: Review, staged: Staged) -> list[Outcome | None]:
    asked = [pair for draft in review.drafts for pair in staged[draft.path]]
    call = asked[0][0]
    answer = Answer(choice="withdrawn")
    try:
        answer = await call.chat.ask(await _wording(review, asked), review)
    finally:
        _record(asked, answer.choice)
    if answer.choice in (REJECT.id, EXPLAIN.id):
        call.chat.turn.denied += map(_operation, review.drafts)
        _reject(asked, answer, "rejected this edit")
        return []
    if answer.choice == ACCEPT_AND_GO_ON.id:
        call.chat.configure(mode=Mode.AUTO_EDITS)
    answers = (
        {hunk.id: hunk for hunk in answer.hunks} if answer.choice == BY_HUNK.id else review.all(accept=True)
    )
    if answer.text:
        call.agent.tell(f"About these edits, the user says: {answer.text}")
    call.chat.turn.denied += (_operation(draft) for draft in review.drafts if review.rejects(draft, answers))
    return [await _land(review, draft, answers, staged) for draft in review.drafts]


def _operation(draft: Draft) -> frozenset[str]:
    return frozenset({f"edit {draft.path} to {digest(draft.text or '')}"})


def _record(asked: list[tuple[Call, Verdict]], choice: str) -> None:
    for call, verdict in asked:
        if verdict.decision == "ask":
            approval.record(call, call.effects, verdict, choice)


def _reject(asked: list[tuple[Call, Verdict]], answer: Answer, what: str) -> None:
    for call, _ in asked:
        call.objection = answer.text
        call.end(Result(approval.denial(answer, what), "rejected", failed=True))


async def _wording(review: Review, asked: list[tuple[Call, Verdict]]) -> Ask:
    call, files = asked[0][0], await review.files()
    where = files[0].name if len(files) == 1 else counted(len(files), "file")
    title = f"Apply {counted(sum(len(file.hunks) for file in files), 'change')} to {where}?"
    can_switch = call.chat.mode == Mode.BUILD and not call.settings.root_holds_user_home
    choices = [
        ACCEPT,
        *[ACCEPT_AND_GO_ON] * can_switch,
        BY_HUNK,
        REJECT,
        REFINE if call.name == "rewrite" else EXPLAIN,
    ]
    body = escaped(
        "\n".join(dict.fromkeys(verdict.reason for _, verdict in asked if verdict.decision == "ask"))
    )
    return Ask(
        "review",
        approval.labelled(call, title),
        choices,
        body=body,
        files=files,
        call=call.id,
        agent=call.agent.id,
    )


async def _land(
    review: Review, draft: Draft, answers: Mapping[int, HunkAnswer], staged: Staged
) -> Outcome | None:
    *earlier, last = (call for call, _ in staged[draft.path])
    try:
        for call, verdict in staged[draft.path]:
            if verdict.decision == "ask":
                await approval.check_unchanged(call, partial(call.tool.effects, call), call.effects, verdict)
        await last.chat.turn.diagnostics.before_edit(draft.path)
        outcome = await tracking.land(last.agent, review, draft, answers)
    except Exception as error:
        for call in (*earlier, last):
            call.end(Result(described(error, call.project.home), failed=True))
        return None
    result = _result(last, draft, outcome)
    for call in earlier:
        said = "Done." if outcome.as_drafted else "See the result of the last edit to this file."
        call.end(Result(said, "merged with the next edit", result.failed))
    last.end(result)
    return outcome


def _result(call: Call, draft: Draft, outcome: Outcome) -> Result:
    name = call.workspace.name(draft.path)
    if draft.text == draft.base:
        return Result(f"{name} has this content already.", "no change")
    if not outcome.changes_file:
        return Result("\n".join([f"{name} was not changed.", *outcome.remarks]), "not applied", failed=True)
    context = call.masker.mask(outcome.current.text) if outcome.current else ""  # whole, for keys to be found
    diff = readable(hunks.unified(context, outcome.made, name))
    lines = [f"{'Edited' if outcome.current else 'Created'} {name}.", *outcome.remarks]
    if not outcome.as_drafted:
        lines.append(f"The file is not just as you proposed. This is exactly what landed:\n{diff}")
    if outcome.current and outcome.current.unsaved:
        lines.append(
            "The edit is in the user's buffer, which has unsaved changes of theirs and was not saved."
        )
    known = call.seen.get(str(draft.path))
    up_to_date = known is None or draft.base is None or known == digest(draft.base)
    if not up_to_date:
        lines.append("The file has also changed in other ways since you read it.")
    summary = f"+{sum(len(hunk.new) for hunk in outcome.made)} -{sum(len(hunk.old) for hunk in outcome.made)}"
    seen = {str(draft.path): digest(draft.text or "")} if up_to_date else {}
    return Result("\n".join(lines), summary, diff=diff, seen=seen)

"""Events as plain lines, for `run` and `sessions show`."""

from textwrap import indent

from codemeld.protocol import events
from codemeld.protocol.display import harmless

_MARKS = {"pending": "[ ]", "active": "[>]", "done": "[x]"}


def line_for(event: events.Event) -> str:
    """Empty for an event that says nothing to a reader."""
    return indent(harmless(_text(event)), "    " if event.agent else "")


def _text(event: events.Event) -> str:
    match event:
        case events.Prompted():
            return (
                "\n"
                + indent(event.text, "> ", lambda _: True)
                + "".join(f"\n> + {name}" for name in event.attached)
            )
        case events.Replied():
            return event.text.strip()
        case events.ToolStarted():
            return f"* {event.title}"
        case events.ToolEnded() if event.summary:
            return f"  {'failed: ' * event.failed}{event.summary}"
        case events.Planned():
            return "\n".join(f"  {_MARKS[todo.status]} {todo.text}" for todo in event.todos)
        case events.Notice():
            return event.text if event.level == "info" else f"{event.level}: {event.text}"
        case events.TurnEnded(reason="failed"):
            return f"error: {event.error}"
        case events.TurnEnded(reason="cancelled"):
            return "Interrupted."
        case events.Compacted():
            return "(The conversation was compacted here.)"
        case events.Rewound():
            return "(The conversation was rewound here.)"
    return ""

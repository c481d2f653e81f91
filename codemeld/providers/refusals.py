"""What a provider's error means: try again, make room, or give up and tell the user why."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from codemeld.protocol.display import one_line
from codemeld.providers import json_text
from codemeld.providers.conversation import ProviderError

_BILLING = (
    r"insufficient[_ ](quota|credits|balance|funds)|credit[_ ]balance|spend_limit|usage_limit"
    r"|usage_not_included|payment_required|billing_(error|hard|not)"
)
_OVERFLOW = (
    r"context[_ ](length|size|window)[_ ](has been |is )?exceeded|exceed_context_size|maximum context length"
    r"|(prompt|input) is too long|exceeds? (the )?(model's |available |maximum )*context"
    r"|request_too_large|maximum prompt length|input token count.{0,40}exceeds|reduce the length of the"
    r"|greater than the context length|context length of only|maximum model length"
)
_WINDOW = (
    r"\"n_ctx\":(\d+)|(?:context|prompt|model) length (?:is|of only|of) (\d+)|> (\d+) maximum"
    r"|limit of (\d+) tokens|tokens allowed \((\d+)\)|context size \((\d+)"
)
_PASSING = r"rate.?limit|slow_down|overloaded|server_error|api_error|unavailable|timeout|try again"
# The model wrote a call that its provider could not parse; another sample usually mends it.
_RESAMPLE = r"tool_use_failed"


class Interrupted(ProviderError):
    """The connection failed or the stream ended early, so trying again may help."""


class Refusal(ProviderError):
    """An error that the provider sent, as a status or in the middle of a stream."""

    def __init__(
        self, body: Any, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        if isinstance(body, bytes):
            try:
                body = json_text.decode(body)
            except ValueError:
                body = re.sub(r"<[^<>]*>", " ", body[:20_000].decode(errors="replace"))
        if isinstance(body, list) and body:
            body = body[0]
        error = body.get("error") or body if isinstance(body, dict) else body
        code = error.get("code") if isinstance(error, dict) else None
        self.status = status or (int(str(code)) if re.fullmatch(r"[45]\d\d", str(code)) else None)
        self.headers = headers or {}
        self.detail = json_text.encode(body)[:20_000].decode(errors="replace")  # for matching, never shown
        self.words = json_text.whole(_words(error))
        super().__init__(one_line(self.words, 4000) or "no reason given")

    def says(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, self.detail, re.IGNORECASE)

    @property
    def billing(self) -> bool:
        return self.status == 402 or bool(self.says(_BILLING))

    @property
    def overflow(self) -> bool:
        return self.status == 413 or (self.status != 429 and bool(self.says(_OVERFLOW)))

    @property
    def window(self) -> int | None:
        found = self.says(_WINDOW)
        return int(found[found.lastindex or 0]) or None if found else None

    @property
    def passing(self) -> bool:
        if self.billing or self.overflow:
            return False
        if advice := self.headers.get("x-should-retry"):
            return advice == "true"
        if self.says(_RESAMPLE):
            return True
        if self.status is None or self.status == 200:
            return bool(self.says(_PASSING))
        return self.status in (408, 409, 429) or (self.status >= 500 and self.status != 501)

    @property
    def wait(self) -> float | None:
        """The seconds that the provider asks us to wait."""
        after = self.headers.get("retry-after", "")
        for text, unit in ((self.headers.get("retry-after-ms", ""), 0.001), (after, 1)):
            if re.fullmatch(r"\d{1,12}(\.\d+)?", text):
                return float(text) * unit
        if after:
            from email.utils import parsedate_to_datetime

            with suppress(ValueError, OverflowError):
                return max(0, parsedate_to_datetime(after).timestamp() - time.time())
        if found := self.says(r"try again in (\d{1,9}(?:\.\d+)?) ?(ms|s)"):
            return float(found[1]) * (0.001 if found[2] == "ms" else 1)
        return None


def _words(error: Any) -> str:
    if isinstance(error, str):
        return error.strip()
    if not isinstance(error, dict):
        return json_text.encode(error).decode()
    said = next((error[key] for key in ("message", "detail", "error_description") if error.get(key)), None)
    words = json_text.encode(error).decode() if said is None else _words(said)
    metadata = error.get("metadata")  # OpenRouter keeps the upstream's own words here
    return f"{words}: {metadata['raw']}" if isinstance(metadata, dict) and metadata.get("raw") else words

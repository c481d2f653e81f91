"""`routing: {sort: value}`: which of OpenRouter's endpoints for a model give the most speed for the money."""

from statistics import median
from typing import Any

from msgspec.structs import replace

from codemeld.protocol.values import Usage
from codemeld.providers.listing import calls_tools, cost_of, field, number, price_in
from codemeld.settings.schema import Routing

MIN_UPTIME_PERCENT = 95
TYPICAL_STEP = Usage(input=40_000, cached=30_000, output=600)


def by_value(routing: Routing, listing: Any) -> Routing:
    """OpenRouter still applies the other rules, and falls back to the cheapest of the rest."""
    endpoints = field(listing, "data.endpoints")
    sound = [e for e in endpoints if _is_sound(e)] if isinstance(endpoints, list) else []
    widest = max((number(e, "context_length") or 0 for e in sound), default=0)
    sound = [e for e in sound if (number(e, "context_length") or widest) >= widest / 2]
    usual_speed = median([speed for e in sound if (speed := _speed(e))] or [1])

    def dollars_for_speed(endpoint: Any) -> tuple[float, float]:
        price, speed = price_in(endpoint), _speed(endpoint) or usual_speed
        return (cost_of(TYPICAL_STEP, 0, price) / speed if price else float("inf")), -speed

    order = [endpoint["tag"] for endpoint in sorted(sound, key=dollars_for_speed)]
    return replace(routing, sort="price", order=routing.order or order or None)


def _speed(endpoint: Any) -> float | None:
    return number(endpoint, "throughput_last_30m.p50")


def _is_sound(endpoint: Any) -> bool:
    uptime = number(endpoint, "uptime_last_30m")
    healthy = not field(endpoint, "status") and (uptime is None or uptime >= MIN_UPTIME_PERCENT)
    return healthy and calls_tools(endpoint) and isinstance(field(endpoint, "tag"), str)

"""What a provider says about its models."""

from msgspec import Struct


class Price(Struct, omit_defaults=True):
    """US dollars for a million tokens."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None


class Model(Struct, omit_defaults=True):
    id: str
    window: int | None = None
    max_output: int | None = None
    price: Price | None = None

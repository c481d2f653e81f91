"""A grant as it stands in a settings file."""

from msgspec import Struct


class Grant(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    subject: str
    path_scope: str
    grant_kind: str

"""Which providers there are: the built-in ones, as the settings and the environment complete them."""

import os
import re
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import asdict, replace

from codemeld.errors import UsageError
from codemeld.settings.schema import Price, ProviderSettings, Routing, Settings

CHATGPT = "openai-chatgpt"
ANTHROPIC_VERSION = "2026-10-21"


class Provider(Struct, kw_only=True):
    name: str
    label: str = ""
    base_url: str = ""
    api: Literal["chat", "responses", "anthropic"] = "chat"
    api_key: str | None = None
    auth_header: str | None = None
    context_window: int | None = None
    routing: Routing | None = None
    prices: dict[str, Price] = {}
    login_url: str | None = None
    key_variable: str | None = None  # set for the built-in providers that need a key
    key_page: str | None = None  # where people get one
    key_check: str | None = None  # a path that refuses a bad key, where the model list is public
    key_source: Literal["environment", "settings", "sign-in"] | None = None

    def __repr__(self) -> str:
        return f"Provider({self.name!r})"  # never the key

    def url(self, path: str) -> str:
        """A query in `base_url`, such as Azure's `api-version`, stays at the end."""
        base, _, query = self.base_url.partition("?")
        joint = "&" if "?" in path else "?"
        return base.rstrip("/") + path + (joint + query if query else "")

    def headers(self) -> dict[str, str]:
        anthropic = self.api == "anthropic"
        headers = {"anthropic-version": ANTHROPIC_VERSION} if anthropic else {}
        if self.api_key:
            name = (self.auth_header or ("x-api-key" if anthropic else "authorization")).lower()
            bare = name == "authorization" and " " not in self.api_key
            headers[name] = f"Bearer {self.api_key}" if bare else self.api_key
        return headers

    def validate(self) -> None:
        if not is_web_address(self.base_url):
            raise UsageError(
                f"`provider.{self.name}.base_url` must be an address such as https://api.example.com/v1."
            )
        if self.key_variable and not self.api_key:
            raise UsageError(
                f"There is no key for {self.name}. Set {self.key_variable}, or run "
                f"`codemeld auth login {self.name}`."
            )
        if self.api_key and not (self.api_key.isascii() and self.api_key.isprintable()):
            raise UsageError(f"The key for {self.name} holds a character that no key has. Copy it again.")
        if self.auth_header and not re.fullmatch(r"[\w-]+", self.auth_header, re.ASCII):
            raise UsageError(f"`provider.{self.name}.auth_header` must be a header's name, such as api-key.")


BUILT_IN = {
    provider.name: provider
    for provider in (
        Provider(
            name="openai",
            label="OpenAI",
            base_url="https://api.openai.com/v1",
            api="responses",
            key_variable="OPENAI_API_KEY",
            key_page="https://platform.openai.com/api-keys",
        ),
        Provider(
            name=CHATGPT,
            label="ChatGPT",
            base_url="https://api.openai.com/v1",
            api="responses",
            login_url="https://auth.openai.com",
        ),
        Provider(
            name="anthropic",
            label="Anthropic",
            base_url="https://api.anthropic.com/v1",
            api="anthropic",
            key_variable="ANTHROPIC_API_KEY",
            key_page="https://platform.claude.com/settings/keys",
        ),
        Provider(
            name="openrouter",
            label="OpenRouter",
            base_url="https://openrouter.ai/api/v1",
            key_variable="OPENROUTER_API_KEY",
            key_page="https://openrouter.ai/settings/keys",
            key_check="/key",
        ),
        Provider(
            name="venice",
            label="Venice",
            base_url="https://api.venice.ai/api/v1",
            key_variable="VENICE_API_KEY",
            key_page="https://venice.ai/settings/api",
            key_check="/api_keys/rate_limits",
        ),
        Provider(name="ollama", label="Ollama", base_url="http://127.0.0.1:11434/v1"),
        Provider(name="llama.cpp", label="llama.cpp", base_url="http://127.0.0.1:8080/v1"),
    )
}
KEY_VARIABLES = frozenset(p.key_variable for p in BUILT_IN.values() if p.key_variable)


def all_providers(settings: Settings) -> dict[str, Provider]:
    return {
        name: resolved(name, settings.provider.get(name) or ProviderSettings())
        for name in (*BUILT_IN, *settings.provider)
    }


def resolved(name: str, entry: ProviderSettings) -> Provider:
    given = {key: value.strip() if isinstance(value, str) else value for key, value in asdict(entry).items()}
    provider = replace(
        BUILT_IN.get(name) or Provider(name=name, label=name),
        **{key: value for key, value in given.items() if value},
    )
    if name == CHATGPT:
        provider.api_key = None  # billed apart from any key, so it never uses one
    elif key := os.environ.get(provider.key_variable or "", "").strip():
        provider.api_key, provider.key_source = key, "environment"
    elif provider.api_key:
        provider.key_source = "settings"
    return provider


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def host_of(url: str) -> str:
    """With its port, and without any password in front of it."""
    return urlsplit(url).netloc.rpartition("@")[2]


def is_local(url: str) -> bool:
    return bool(re.fullmatch(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0", urlsplit(url).hostname or ""))


def is_secret(key: str) -> bool:
    """A local server is often given a stand-in such as `x` or `ollama`, and masking that would wreck text."""
    return len(key) >= (12 if key.isalpha() else 6)

"""The one door to every provider."""

from difflib import get_close_matches
from functools import cached_property
from typing import TYPE_CHECKING

from codemeld.errors import UsageError
from codemeld.providers.catalog import KEY_VARIABLES, Provider, all_providers
from codemeld.providers.conversation import ContextOverflow, Listener, ProviderError, Reply, Request
from codemeld.providers.exchange import exchange
from codemeld.providers.listing import Model
from codemeld.providers.refusals import Refusal
from codemeld.providers.wires.base import Wire
from codemeld.providers.wires.chat import Chat
from codemeld.settings.store import SettingsStore

if TYPE_CHECKING:
    from codemeld.providers.http import Http

CONVERSATIONS_KEPT = 8


class Providers:
    def __init__(self, settings: SettingsStore) -> None:
        self.settings = settings
        self._revision = -1
        self._wires: list[Wire] = []
        self._quirks: dict[str, set[str]] = {}
        self._windows: dict[str, int] = {}

    @cached_property
    def http(self) -> "Http":
        from codemeld.providers.http import Http

        return Http()

    def all(self) -> dict[str, Provider]:
        if self._revision != self.settings.revision:
            self._revision, self._all = self.settings.revision, all_providers(self.settings.current)
        return self._all

    def default_model(self) -> str | None:
        return self.settings.current.model

    def check(self, model: str | None) -> str:
        """The usable `provider/model`, or a UsageError that names the cause and the cure."""
        if not model:
            raise UsageError(
                "No model is chosen. Pass --model PROVIDER/MODEL, or run `codemeld` to pick one."
            )
        name, _, model_id = model.strip().partition("/")
        if name not in self.all() or not model_id:
            close = get_close_matches(name, self.all(), n=1)
            raise UsageError(f"`{model}` is not PROVIDER/MODEL with a known provider, such as {close}.")
        self.all()[name].validate()
        return f"{name}/{model_id}"

    async def complete(self, request: Request, listener: Listener) -> Reply:
        name, _, model_id = self.check(request.model).partition("/")
        provider = self.all()[name]
        wire = self._wire(provider, Model(model_id), request)
        try:
            reader = await exchange(self.http, wire, request, listener)
        except ProviderError as error:
            message = provider.masked(f"{name}: {error}")
            if isinstance(error, Refusal) and error.overflow:
                if error.window:
                    self._windows[request.model] = error.window
                raise ContextOverflow(message, error.window) from None
            raise ProviderError(message) from None
        return wire.reply(request.model, reader)

    def window(self, model: str) -> int | None:
        provider = self.all().get(model.partition("/")[0])
        return (provider and provider.context_window) or self._windows.get(model)

    async def learn(self, model: str) -> None:
        """Model lists are not fetched yet."""

    def secrets(self) -> frozenset[str]:
        return frozenset(p.api_key for p in self.all().values() if p.api_key)

    def secret_env(self) -> frozenset[str]:
        return KEY_VARIABLES

    async def aclose(self) -> None:
        if http := self.__dict__.pop("http", None):
            await http.aclose()

    def _wire(self, provider: Provider, model: Model, request: Request) -> Wire:
        for wire in self._wires:
            if (wire.provider, wire.model.id) == (provider, model.id) and wire.continues(request.messages):
                self._wires.remove(wire)
                break
        else:
            wire = Chat(provider, model, self._quirks.setdefault(request.model, set()))
        self._wires = [wire, *self._wires[: CONVERSATIONS_KEPT - 1]]
        return wire

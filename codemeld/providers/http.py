"""The connections to providers: kept alive, through the user's proxy, and never redirected."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import httpx

from codemeld import __version__
from codemeld.providers import json_text
from codemeld.providers.catalog import host_of
from codemeld.providers.conversation import ProviderError
from codemeld.providers.refusals import Interrupted, Refusal

CONNECT_TIMEOUT_S = 15
STALL_TIMEOUT_S = 600


class Http:
    def __init__(self) -> None:
        self._client = httpx.AsyncClient(
            headers={"user-agent": f"codemeld/{__version__}"},
            timeout=httpx.Timeout(STALL_TIMEOUT_S, connect=CONNECT_TIMEOUT_S),
        )

    @asynccontextmanager
    async def stream(
        self, url: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        method = "GET" if body is None else "POST"
        with _explained(url):
            async with self._client.stream(method, url, headers=headers, content=body) as response:
                if not response.is_success:
                    raise Refusal(await response.aread(), response.status_code, response.headers)
                yield response.aiter_bytes()

    async def json(self, url: str, headers: Mapping[str, str], body: bytes | None = None) -> Any:
        async with self.stream(url, headers, body) as chunks:
            data = b"".join([chunk async for chunk in chunks])
        try:
            return json_text.decode(data)
        except ValueError:
            raise ProviderError(f"{host_of(url)} did not answer with JSON.") from None

    async def aclose(self) -> None:
        await self._client.aclose()


@contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except httpx.HTTPError as error:
        raise Interrupted(f"the connection to {host_of(url)} failed ({error})") from None

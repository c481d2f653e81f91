"""An httpx transport for direct HTTP/1.1 connections, with llhttp doing the parsing.

A model sends each token as an HTTP chunk. httpx's own transport takes every chunk through several layers of
Python; this one hands on whatever one read brought, and it is much quicker to import.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Callable

import httptools
import httpx

KEEP_ALIVE_S = 90  # routers forget a quiet connection without telling either end
MAX_HEAD_BYTES = 2**20
READ_BYTES = 2**17


class _Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer
        self.last_used = time.monotonic()

    def close(self) -> None:
        self.writer.transport.abort()


class _Response(httpx.AsyncByteStream):
    """One response as it arrives. The parser calls the `on_` methods."""

    def __init__(self, connection: _Connection, timeout: float | None, idle: list[_Connection]) -> None:
        self._connection, self._timeout, self._idle = connection, timeout, idle
        self.received = self.status = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self._body: list[bytes] = []
        self.on_body = self._body.append
        self._complete = self._reusable = False
        self._parser = httptools.HttpResponseParser(self)

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            self.headers.append((name.lower(), value.strip()))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status = self.status or status
        else:
            self.headers.clear()

    def on_message_complete(self) -> None:
        if self.status:
            self._complete, self._reusable = True, self._parser.should_keep_alive()

    async def read_head(self) -> None:
        while not self.status:
            if self.received > MAX_HEAD_BYTES:
                raise httpx.RemoteProtocolError("its headers do not end")
            await self._read()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._body or not self._complete:
            if not self._body:
                await self._read()
                continue
            data = b"".join(self._body)
            self._body.clear()
            yield data

    async def aclose(self) -> None:
        del self._parser  # it refers back to this object
        if self._reusable and not self._connection.writer.transport.get_write_buffer_size():
            self._connection.last_used = time.monotonic()
            self._idle.append(self._connection)
        else:
            self._connection.close()

    async def _read(self) -> None:
        try:
            async with asyncio.timeout(self._timeout):
                data = await self._connection.reader.read(READ_BYTES)
            self.received += len(data)
            self._parser.feed_data(data)
        except TimeoutError:
            raise httpx.ReadTimeout("") from None
        except OSError as error:
            raise httpx.ReadError(error.strerror or str(error)) from None
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            raise httpx.RemoteProtocolError("its answer is not valid HTTP") from None
        if not data:
            sized = any(name in (b"content-length", b"transfer-encoding") for name, _ in self.headers)
            if sized or not self.status:
                raise httpx.ReadError("the server hung up")
            self._complete = True


class DirectTransport(httpx.AsyncBaseTransport):
    def __init__(self, tls: Callable[[], ssl.SSLContext]) -> None:
        self._tls = tls
        self._idle: dict[tuple[str, bytes], list[_Connection]] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        lines = [b"%b %b HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
        lines += map(b": ".join, request.headers.raw)
        if any(b"\r" in line or b"\n" in line for line in lines):
            raise httpx.LocalProtocolError("a header holds a line break")
        message = b"\r\n".join([*lines, b"", await request.aread()])
        idle = self._idle.setdefault((request.url.scheme, request.url.netloc), [])
        while True:
            kept = idle.pop() if idle else None
            if kept and (kept.reader.at_eof() or time.monotonic() - kept.last_used > KEEP_ALIVE_S):
                kept.close()
                continue
            connection = kept or await self._connect(request.url, request.extensions["timeout"]["connect"])
            response = _Response(connection, request.extensions["timeout"]["read"], idle)
            try:
                connection.writer.write(message)
                await response.read_head()
                return httpx.Response(response.status, headers=response.headers, stream=response)
            except BaseException as error:
                connection.close()
                # A server may close a quiet connection just as we take it up again.
                if not (kept and isinstance(error, httpx.ReadError) and not response.received):
                    raise

    async def aclose(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().close()
        await asyncio.sleep(0)  # the sockets close on the loop's next round

    async def _connect(self, url: httpx.URL, timeout: float | None) -> _Connection:
        tls = self._tls() if url.scheme == "https" else None
        host, port = url.raw_host.decode(), url.port or (443 if tls else 80)
        try:
            async with asyncio.timeout(timeout):
                streams = await asyncio.open_connection(host, port, ssl=tls, happy_eyeballs_delay=0.25)
        except TimeoutError:
            raise httpx.ConnectTimeout("") from None
        except (OSError, UnicodeError) as error:
            raise httpx.ConnectError(str(error)) from error
        return _Connection(*streams)

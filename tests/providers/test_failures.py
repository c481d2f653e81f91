"""Retries, errors, redirects, proxies and TLS."""

import asyncio
import datetime
import ipaddress
import ssl
import time
from email.utils import formatdate

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from codemeld.providers import exchange
from codemeld.providers.conversation import ContextOverflow, ProviderError
from codemeld.providers.refusals import Refusal
from tests.providers.formats import CHAT
from tests.support.remote import Plain, Raw, Remote, Stream, error

EVENTS = list(CHAT.events(text=["Hi"]))
HI = Stream(EVENTS)


@pytest.fixture(autouse=True)
def provider(bench):
    bench.add()


@pytest.mark.parametrize(
    "failure",
    [
        error(429, "Slow down", code="rate_limit_exceeded"),
        error(429, "Rate limit reached. Reduce the length of the prompt or wait."),
        error(529, "Overloaded"),
        error(408, "Timeout"),
        Plain(b"<html><h1>Bad gateway</h1></html>", 502),
        error(400, "Odd", {"x-should-retry": "true"}),
        Raw(b""),
        Raw(b"SSH-2.0\r\n"),
        Stream([CHAT.failure(502, "Upstream went away")]),
    ],
)
async def test_what_may_pass_is_tried_again(bench, failure):
    bench.remote.on(CHAT.path, failure, HI)
    assert (await bench.ask()).text == "Hi"
    assert len(bench.heard.warnings) == 1 and "<" not in bench.heard.warnings[0]


@pytest.mark.parametrize(
    ("failure", "said"),
    [
        (error(429, "You exceeded your quota", type="insufficient_quota"), "out of credit"),
        (error(429, "No", code="project_spend_limit_exceeded"), "out of credit"),
        (error(429, "No", details={"error_code": "enforced_spend_limit_reached"}), "out of credit"),
        (error(429, "No", code="subscription_sharing_usage_limit_exceeded"), "over its limit"),
        (Plain({"error": "Pay up"}, 402, {"x-should-retry": "true"}), "Pay up"),
        (error(401, "Bad key"), "codemeld auth login mock"),
        (error(404, "The model `m` does not exist"), "codemeld models mock"),
        (error(400, '"auto" tool choice requires --enable-auto-tool-choice'), "--enable-auto-tool-choice"),
        (error(400, "Provider returned error", metadata={"raw": "its own words"}), "its own words"),
        (error(500, "Broken", {"x-should-retry": "false"}), "Broken"),
        (error(429, "Later", {"Retry-After": "3600"}), "60 minutes"),
        (error(400, "\x1b[2Jwiped"), r"\\x1b\[2Jwiped"),
        (Plain(b"", 400), "HTTP 400"),
    ],
)
async def test_what_will_not_is_reported_at_once(bench, failure, said):
    bench.remote.on(CHAT.path, failure)
    with pytest.raises(ProviderError, match=said):
        await bench.ask()
    assert len(bench.remote.seen) == 1


async def test_trying_ends(bench):
    bench.remote.on(CHAT.path, error(503, "Down"))
    with pytest.raises(ProviderError, match=r"mock \(HTTP 503\): Down"):
        await bench.ask()
    assert len(bench.remote.seen) == exchange.ATTEMPTS == len(bench.heard.warnings) + 1


@pytest.mark.parametrize(
    ("headers", "message", "seconds"),
    [
        ({"retry-after": "7"}, "", 7),
        ({"retry-after": "7", "retry-after-ms": "1500"}, "", 1.5),
        ({}, "Please try again in 1.2s.", 1.2),
        ({}, "Please try again in 20ms.", 0.02),
        ({"retry-after": "Thu, 01 Jan 2015 00:00:00 GMT"}, "", 0),
        ({"retry-after": "nan"}, "", None),
    ],
)
def test_the_wait_that_a_provider_asks_for(headers, message, seconds):
    assert Refusal({"error": {"message": message}}, 429, headers).wait == seconds


async def test_a_long_wait_is_shown_and_can_be_cancelled(bench):
    bench.remote.on(
        CHAT.path,
        lambda seen: error(429, "Busy", {"Retry-After": formatdate(time.time() + 110, usegmt=True)}),
    )
    asking = asyncio.create_task(bench.ask())
    while not bench.heard.warnings:
        await asyncio.sleep(0.005)
    assert 60 < float(bench.heard.warnings[0].split("Retrying in ")[1].split()[0]) <= 110
    asking.cancel()
    await asyncio.sleep(0)
    assert asking.cancelled() and len(bench.remote.seen) == 1


@pytest.mark.parametrize(
    ("failure", "window"),
    [
        (error(500, "too much", type="exceed_context_size_error", n_ctx=4096), 4096),
        (error(400, "Too long", code="context_length_exceeded"), None),
        (error(400, "Upstream", metadata={"error_type": "context_length_exceeded"}), None),
        (error(400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."), 8),
        (Plain(b"Request Entity Too Large", 413), None),
    ],
)
async def test_an_overflow_is_known_in_every_wording(bench, failure, window):
    bench.remote.on(CHAT.path, failure)
    with pytest.raises(ContextOverflow) as raised:
        await bench.ask()
    assert (raised.value.window, len(bench.remote.seen)) == (window, 1)


@pytest.mark.parametrize("padding", [0, 590])
async def test_no_message_holds_the_key(bench, padding):
    quoted = "x" * padding + bench.key
    bench.remote.on(CHAT.path, error(500, quoted), error(401, quoted))
    with pytest.raises(ProviderError) as raised:
        await bench.ask()
    assert bench.key[:7] not in f"{raised.value} {bench.heard.warnings[0]}"


async def test_a_redirect_is_refused(bench):
    with Remote() as elsewhere:
        bench.remote.on(CHAT.path, Plain(status=307, headers={"Location": f"{elsewhere.url}/v1"}))
        with pytest.raises(ProviderError, match=f"redirects to {elsewhere.url}/v1"):
            await bench.ask()
        assert not elsewhere.seen


async def test_an_endless_reply_is_refused(bench, monkeypatch):
    monkeypatch.setattr(exchange, "MAX_STREAM_BYTES", 2**20)
    bench.remote.on(CHAT.path, Stream([b"data: ", *[b"x" * 2**16] * 20], "stall"))
    with pytest.raises(ProviderError, match="longer than 1 MB"):
        await bench.ask()


async def test_a_local_server_that_is_not_running_is_said_at_once(bench):
    with Remote() as stopped:
        bench.add(base_url=stopped.url)
    with pytest.raises(ProviderError, match="Is the server running"):
        await bench.ask()
    assert not bench.heard.warnings


async def test_a_connection_that_the_server_closed_is_replaced_quietly(bench):
    bench.remote.on(CHAT.path, HI)
    await bench.ask()
    bench.remote.drop_connections()
    assert (await bench.ask()).text == "Hi"
    assert not bench.heard.warnings


async def test_a_reply_may_follow_early_hints_and_end_with_the_connection(bench):
    bench.remote.on(
        CHAT.path, Raw(b"HTTP/1.1 103 Hints\r\nA: b\r\n\r\nHTTP/1.0 200 OK\r\n\r\n" + b"".join(EVENTS[:-1]))
    )
    for _ in range(2):
        assert (await bench.ask()).usage.output == 7


async def test_requests_at_the_same_time_do_not_mix(bench):
    bench.remote.on(CHAT.path, lambda seen: Stream(list(CHAT.events(text=[seen.json["model"]] * 50))))
    replies = await asyncio.gather(*(bench.ask(model=f"mock/{n}") for n in range(6)))
    assert [reply.text for reply in replies] == [str(n) * 50 for n in range(6)]


async def test_the_proxy_variables_are_honoured(bench, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", bench.remote.url)
    monkeypatch.setenv("https_proxy", bench.remote.url.replace("//", "//me:secret@"))
    bench.remote.on(CHAT.path, HI)
    bench.add(base_url="http://models.invalid/v1")
    assert (await bench.ask()).text == "Hi"
    assert bench.remote.seen[-1].target == "http://models.invalid/v1/chat/completions"

    bench.add(base_url="https://models.invalid/v1")
    with pytest.raises(ProviderError, match="the proxy refused"):
        await bench.ask()
    tunnel = bench.remote.seen[-1]
    assert (tunnel.method, tunnel.target) == ("CONNECT", "models.invalid:443")
    assert "proxy-authorization" in tunnel.headers and "authorization" not in tunnel.headers


async def test_this_machine_and_no_proxy_hosts_are_reached_directly(bench, monkeypatch):
    with Remote() as proxy:
        monkeypatch.setenv("ALL_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", "other.invalid, .inside.invalid")
        bench.remote.on(CHAT.path, HI)
        await bench.ask()
        assert not proxy.seen
    assert bench.providers.http._through_proxy("https://a.inside.invalid:8443/v1") is None
    assert bench.providers.http._through_proxy("https://outside.invalid/v1") is not None


def tls_for(address, file):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    day = datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context


async def test_tls_works_with_a_trusted_certificate_and_is_kept_alive(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "pem"))
    with Remote(tls_for("127.0.0.1", tmp_path / "pem")) as secure:
        secure.on(CHAT.path, HI)
        bench.add(base_url=secure.url)
        assert [(await bench.ask()).text for _ in range(2)] == ["Hi", "Hi"]
        assert len(secure.connections) == 1


@pytest.mark.parametrize(("address", "trusted"), [("127.0.0.1", False), ("127.0.0.2", True)])
async def test_an_unknown_or_misnamed_certificate_gets_no_request(
    bench, tmp_path, monkeypatch, address, trusted
):
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "pem"))
    with Remote(tls_for(address, tmp_path / "pem")) as secure:
        bench.add(base_url=secure.url)
        with pytest.raises(ProviderError, match="not trusted"):
            await bench.ask()
        assert not secure.seen


async def test_https_to_a_plain_server_names_the_slip(bench):
    async def greet(reader, writer):
        await reader.read(1)
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        bench.add(base_url=f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        with pytest.raises(ProviderError, match="begin with http://"):
            await bench.ask()

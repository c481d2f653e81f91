"""OpenAI's sign-in service as its documentation describes it, on a `Remote`."""

import base64
import hashlib
import threading
import time
from functools import cache
from itertools import count
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.remote import Plain

RESOURCE = "https://api.openai.com/v1"


@cache
def signing_key(name="published"):
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


class LoginService:
    def __init__(self, remote):
        self.remote = remote
        self.lifetime = 3600
        self.claims = {}  # replace those of the identity token
        self.key = signing_key()
        self.scope = None
        self.before_refresh = lambda: None
        self.refresh_tokens = set()  # each works once
        self.authorizations = []
        self._numbers = count(1)
        self._lock = threading.Lock()
        published = jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
        remote.on("/.well-known/jwks.json", Plain({"keys": [{**published, "kid": "one", "alg": "RS256"}]}))
        remote.on("/api/accounts/oauth/token", self._token)
        remote.on("/api/accounts/oauth/revoke", self._revoke)

    @property
    def refreshes(self):
        return [seen for seen in self.remote.requests("/token") if "refresh_token" in seen.form]

    def approve(self, url):
        """What the user does in the browser. Returns the address that it is sent back to."""
        assert url.startswith(f"{self.remote.url}/api/accounts/authorize?")
        asked = dict(parse_qsl(urlsplit(url).query))
        assert asked["code_challenge_method"] == "S256"
        assert asked["resource"] == RESOURCE
        assert asked["ext_agent_host_id"].startswith("urn:uuid:")
        assert asked["redirect_uri"].startswith("http://127.0.0.1:")
        self.authorizations.append(asked)
        back = {"code": f"code-{len(self.authorizations)}", "state": asked["state"]}
        if asked["client_id"] == "dynamic_agent_client":
            back["client_id"] = "oaiapp_1"
        return f"{asked['redirect_uri']}?{urlencode(back)}"

    def _token(self, seen):
        form = seen.form
        if (form.get("client_id"), form.get("resource")) != ("oaiapp_1", RESOURCE):
            return Plain({"error": "invalid_client"}, 400)
        if form["grant_type"] == "refresh_token":
            self.before_refresh()
            with self._lock:
                if form["refresh_token"] not in self.refresh_tokens:
                    self.refresh_tokens.clear()
                    return Plain({"error": "refresh_token_reused"}, 400)
                self.refresh_tokens.remove(form["refresh_token"])
                return Plain(self._issue())
        asked = self.authorizations[int(form["code"].removeprefix("code-")) - 1]
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        if (proof.rstrip(b"=").decode(), form["redirect_uri"]) != (
            asked["code_challenge"],
            asked["redirect_uri"],
        ):
            return Plain({"error": "invalid_grant"}, 400)
        claims = {
            "iss": self.remote.url,
            "aud": "oaiapp_1",
            "exp": time.time() + 600,
            "nonce": asked["nonce"],
        }
        identity = jwt.encode(
            {**claims, "email": "me@example.com", **self.claims}, self.key, "RS256", {"kid": "one"}
        )
        return Plain({**self._issue(), "id_token": identity, "scope": self.scope or asked["scope"]})

    def _issue(self):
        number = next(self._numbers)
        self.refresh_tokens.add(refresh := f"refresh-token-{number}")
        return {
            "access_token": f"access-token-{number}",
            "refresh_token": refresh,
            "expires_in": self.lifetime,
        }

    def _revoke(self, seen):
        self.refresh_tokens.discard(seen.form["token"])
        return Plain()

"""Google's token endpoint and metadata server: verifies credentials and hands out tokens."""

import base64
import json
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from harness.bigquery import PROJECT

EVERYTHING = "https://www.googleapis.com/auth/cloud-platform"
EMAIL = f"loader@{PROJECT}.iam.gserviceaccount.com"
USER = {"client_id": "client", "client_secret": "secret+4e1b&", "refresh_token": "1//refresh-77d2"}


@dataclass
class Token:
    holder: str
    scope: str


def _decode(part: str) -> bytes:
    assert not set(part) & set("+/="), "not base64url"
    return base64.urlsafe_b64decode(part + "==")


class Identity:
    def __init__(self, token_uri: str) -> None:
        self._key = rsa.generate_private_key(65537, 2048)
        self._token_uri = token_uri
        self.tokens: dict[str, Token] = {}
        self.lifetime = 3600

    def service_account(self, **changes: object) -> str:
        pem = self._key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        key = {
            "type": "service_account",
            "project_id": PROJECT,
            "private_key_id": "key-1",
            "private_key": pem.decode(),
            "client_email": EMAIL,
            "token_uri": self._token_uri,
        }
        return json.dumps(key | changes, indent=2)

    def authorized_user(self, **changes: object) -> str:
        key = {"type": "authorized_user", "token_uri": self._token_uri, **USER}
        return json.dumps(key | changes)

    def issue(self, holder: str, scope: str = EVERYTHING) -> dict[str, Any]:
        text = f"ya29.{secrets.token_urlsafe(24)}"
        self.tokens[text] = Token(holder, scope)
        return {"access_token": text, "expires_in": self.lifetime, "token_type": "Bearer"}

    def exchange(self, form: Mapping[str, str]) -> dict[str, Any] | None:
        """None for credentials that Google would refuse."""
        if form["grant_type"] == "refresh_token":
            return self.issue("user") if USER.items() <= form.items() else None
        assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
        header, body, signature = form["assertion"].split(".")
        try:
            self._key.public_key().verify(
                _decode(signature), f"{header}.{body}".encode(), padding.PKCS1v15(), hashes.SHA256()
            )
        except InvalidSignature:
            return None
        claims = json.loads(_decode(body))
        assert json.loads(_decode(header)) == {"alg": "RS256", "typ": "JWT", "kid": "key-1"}
        assert claims["aud"] == "https://oauth2.googleapis.com/token"
        assert claims["iat"] <= time.time() < claims["exp"] <= claims["iat"] + 3600
        return self.issue("service account", claims["scope"]) if claims["iss"] == EMAIL else None

    def bearer(self, authorization: str | None) -> Token | None:
        """No token expires here, so that only a client that heeds the lifetime renews one."""
        return self.tokens.get((authorization or "").removeprefix("Bearer "))

"""Recognize the variables, files and arguments that may hold a secret.

A false positive only keeps a record from being shared between machines that lack a common key.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, unquote

MIN_SECRET_LENGTH = 4
MAX_SCANNED_BYTES = 1 << 20
MAX_BARE_SECRET_BYTES = 256  # A data file this small, with one token, may be a password file.

_SECRET_TERM = r"passw(or)?d|passphrase|passcode|secret|token|credential|(api|access|private).?key"
_SECRET_NAME = re.compile(
    rf"(?i){_SECRET_TERM}|(?<![a-z])(pass|pw|key|pin|salt|auth|otp|cookie|creds?)(?![a-z])"
    r"|[a-z0-9][_.-]pwd$|pass$"
)
_SECRET_MENTION = re.compile(rf"(?i){_SECRET_TERM}")
_SECRET_FILE_NAME = re.compile(
    r"(?i)(^|/)(\.env[^/]*|[^/]*\.(env|pem|key|p12|pfx)|\.?(netrc|pgpass|pypirc|npmrc|htpasswd)"
    r"|id_(rsa|ecdsa|ed25519))$"
)
_LOGIN = re.compile(r"(?<![^\s/\"'=,])[^\s:/@\"']*:([^\s@\"'/][^\s@\"']*)@[\w\[]|://([^\s:/@]+)@")
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])([\w.-]{1,80}+)["'\]]*+[ \t]*+(?::[ \t]*str[ \t]*)?[=:][ \t]*+"""
    r"""(?:[bru]?"([^"\n]*)"|[bru]?'([^'\n]*)'|([^\s"'&;,(){}]++)(?![(]))"""
)
_QUOTED_TOKEN = re.compile(r"""["']([^\s"']{6,200})["']""")
_VERSION = re.compile(r"v?\d+\.\d")
_FLAG_VALUES = frozenset(["", "0", "1", "true", "false", "yes", "no", "on", "off", "none", "null"])


def is_secret_variable(name: str, value: str) -> bool:
    """Return True if the environment variable ``name`` with ``value`` may be or hold a secret."""
    return any(_iter_variable_secrets(name, value))


def contains_secret_argument(text: str) -> bool:
    """Return True if ``text``, which lists arguments or settings, may hold a secret."""
    has_secret_option = re.search(rf"(?i)-[\w-]*({_SECRET_TERM}|pass|key|pin)\b", text)
    return bool(has_secret_option) or any(_iter_embedded_secrets(text, is_source=False))


def list_variable_secrets(environ: Mapping[str, str]) -> list[str]:
    """Return the secrets in ``environ``. The path of a file that holds one is not a secret."""
    return [
        secret
        for name, value in environ.items()
        for secret in _iter_variable_secrets(name, value)
        if not os.path.exists(secret)
    ]


def list_file_secrets(content: bytes, is_source: bool) -> list[str]:
    """Return what looks like a secret in a file's ``content``."""
    if b"\0" in content[:MAX_BARE_SECRET_BYTES]:
        return []
    text = content[:MAX_SCANNED_BYTES].decode(errors="replace")
    is_small = MIN_SECRET_LENGTH <= len(content.strip()) <= MAX_BARE_SECRET_BYTES
    if is_small and not is_source and len(text.split()) == 1 and not _VERSION.match(text):
        return [text.strip(), *_iter_embedded_secrets(text, is_source)]
    secrets = list(_iter_embedded_secrets(text, is_source))
    if _SECRET_MENTION.search(text):
        secrets += [token for token in _QUOTED_TOKEN.findall(text) if _mixes_in_digits(token)]
    return secrets


def may_hold_secret(path: str, content: bytes, is_source: bool, is_ignored: bool) -> bool:
    """Return True if the uncommitted ``content`` of the file at ``path`` may hold a secret.

    A file that git ignores is the usual home of secrets, so there a mention of one is enough.
    """
    if _SECRET_FILE_NAME.search(path) or (not is_source and _SECRET_MENTION.search(path)):
        return True
    if list_file_secrets(content, is_source):
        return True
    head = content[:MAX_SCANNED_BYTES]
    return is_ignored and b"\0" not in head and bool(_SECRET_MENTION.search(os.fsdecode(head)))


def compile_secret_pattern(secrets: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern for ``secrets`` in each form that they take in test ids and paths."""
    spellings = {
        spelling
        for secret in secrets
        if len(secret) >= MIN_SECRET_LENGTH
        for spelling in (
            secret,
            unquote(secret),
            quote(secret, safe="", errors="replace"),
            secret.encode("unicode_escape").decode(),
            re.sub("/+", "/", secret).strip("/"),
        )
        if len(spelling) >= MIN_SECRET_LENGTH
    }
    alternatives = map(re.escape, sorted(spellings, key=len, reverse=True))
    return re.compile("|".join(alternatives) or "(?!)")


def _iter_variable_secrets(name: str, value: str) -> Iterator[str]:
    if value.lower() in _FLAG_VALUES:
        return
    if _SECRET_NAME.search(name) or _looks_generated(value):
        yield value
    yield from _iter_embedded_secrets(value, is_source=False)


def _iter_embedded_secrets(text: str, is_source: bool) -> Iterator[str]:
    """Yield the passwords in the URIs of ``text``, and the values that it gives secret names."""
    if "@" in text:
        yield from (match[1] or match[2] for match in _LOGIN.finditer(text))
    for name, double_quoted, single_quoted, unquoted in _ASSIGNMENT.findall(text):
        # In source, an unquoted value other than a number is an expression.
        if is_source and not (unquoted.isdigit() and len(unquoted) >= MIN_SECRET_LENGTH):
            unquoted = ""
        value = double_quoted or single_quoted or unquoted
        is_common_identifier = is_source and name == "key"
        is_secret = _SECRET_NAME.search(name) or name.lower() == "pwd"
        if value.lower() not in _FLAG_VALUES and is_secret and not is_common_identifier:
            yield value


def _looks_generated(value: str) -> bool:
    """Return True for a PIN, or for one token that mixes digits with letters of both cases."""
    if re.fullmatch(r"\d{6,}", value):
        return True
    is_one_token = re.fullmatch(r"[^\s/.:,]{8,}", value)
    return bool(is_one_token) and all(re.search(kind, value) for kind in ("[a-z]", "[A-Z]", r"\d"))


def _mixes_in_digits(token: str) -> bool:
    return bool(re.search(r"\d", token)) and not re.search(r"[/%{]|\.\w", token)

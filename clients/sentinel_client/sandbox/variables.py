"""Which environment variables look as if they held a secret."""

import re

_SECRET_NAME = re.compile(
    r"TOKEN(?!S|IZER)|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY|CONNECTION_?STRING"
    r"|(^|_)(KEYS?|PASS|PAT|AUTH|AUTHORIZATION|BEARER|JWT|COOKIE|DSN|WEBHOOK|HEADERS)(_|$)"
    r"|_PWD$|^(BW|OP)_SESSION",
    re.IGNORECASE,
)
_URL_WITH_PASSWORD = re.compile(r"://[^/@\s:]*:[^/@\s]+@|https?://[^/@\s]+@")
# Git fails if its count names a key that is missing.
_GIT_SETTING = re.compile(r"GIT_CONFIG_KEY_\d+")


def looks_secret(name: str, value: str = "") -> bool:
    """Judge by the name, as `GITHUB_TOKEN`, or by a password in a URL, as `postgres://me:word@host`."""
    if _GIT_SETTING.fullmatch(name):
        return False
    return bool(_SECRET_NAME.search(name) or _URL_WITH_PASSWORD.search(value))

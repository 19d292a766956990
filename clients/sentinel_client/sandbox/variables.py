"""Which environment variables look as if they held a secret."""

import re

_SECRET_NAME = re.compile(
    r"TOKEN(?!S|IZER)|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY|CONNECTION_?STRING"
    r"|(^|_)(KEYS?|PASS|PW|CREDS|PAT|AUTH|AUTHORIZATION|BEARER|JWT|COOKIE|DSN|WEBHOOK|HEADERS)(_|$)"
    r"|_PWD$|^SSHPASS$|^(BW|OP)_SESSION",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"://[^/@\s:]*:[^/@\s]+@|https?://[^/@\s]+@|(password|[?&]token)=\S|PRIVATE KEY( BLOCK)?-----"
    r"|^(gh[opsu]_|github_pat_|glpat-|xox[abp]-|[rs]k_live_|sk-(ant|proj)-)[\w-]{16}",
    re.IGNORECASE,
)
# Git fails if its count names a key that is missing.
_GIT_SETTING = re.compile(r"GIT_CONFIG_KEY_\d+")


def looks_secret(name: str, value: str = "") -> bool:
    """Judge by the name, as `GITHUB_TOKEN`, or by the value, as `postgres://me:word@host`."""
    if _GIT_SETTING.fullmatch(name):
        return False
    return bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))

"""Well-known places in which programs keep keys, passwords, cookies and what you typed.

The settings of package managers, such as ~/.npmrc, are not listed: an installer cannot work without them.
"""

import glob
import itertools
import os
import pwd
import re
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

# "~" is the home. A variable stands for its value, and for its default too if it has one below.
# A last "*" adds the backups and temporary files that lie beside a store.
_KEYS = """
    ~/.ssh ~/.gnupg $GNUPGHOME ~/.pki $XDG_DATA_HOME/pki ~/.Xauthority $XAUTHORITY ~/.ICEauthority
    ~/.password-store $PASSWORD_STORE_DIR $XDG_DATA_HOME/gopass ~/.passage $PASSAGE_DIR
    $PASSAGE_IDENTITIES_FILE $XDG_CONFIG_HOME/op
    $XDG_DATA_HOME/keyrings $XDG_DATA_HOME/kwalletd $XDG_DATA_HOME/python_keyring ~/.ecryptfs
    $XDG_CONFIG_HOME/sops $SOPS_AGE_KEY_FILE $XDG_CONFIG_HOME/age ~/.vault-token $KRB5CCNAME /tmp/krb5cc_UID
    ~/.netrc* $NETRC ~/.authinfo* ~/.git-credentials* $XDG_CONFIG_HOME/git/credentials ~/.subversion/auth
    $XDG_CONFIG_HOME/gh/hosts.yml $GH_CONFIG_DIR/hosts.yml $XDG_CONFIG_HOME/hub
    $XDG_CONFIG_HOME/glab-cli $GLAB_CONFIG_DIR
    ~/.pgpass $PGPASSFILE ~/.my.cnf ~/.mylogin.cnf
    ~/.aws $AWS_SHARED_CREDENTIALS_FILE $AWS_CONFIG_FILE $AWS_WEB_IDENTITY_TOKEN_FILE
    ~/.boto $BOTO_CONFIG ~/.s3cfg $S3CMD_CONFIG ~/.azure $AZURE_CONFIG_DIR ~/.oci $OCI_CLI_CONFIG_FILE
    $XDG_CONFIG_HOME/gcloud $CLOUDSDK_CONFIG $GOOGLE_APPLICATION_CREDENTIALS
    $XDG_CONFIG_HOME/doctl $XDG_CONFIG_HOME/hcloud $HCLOUD_CONFIG $XDG_CONFIG_HOME/rclone $RCLONE_CONFIG ~/.rclone.conf
    ~/.kube $KUBECONFIG ~/.docker/config.json $DOCKER_CONFIG/config.json
    $XDG_CONFIG_HOME/containers/auth.json $REGISTRY_AUTH_FILE
    ~/.databrickscfg $DATABRICKS_CONFIG_FILE
    ~/.terraform.d/credentials.tfrc.json ~/.pulumi/credentials.json $PULUMI_HOME/credentials.json
    $PULUMI_CREDENTIALS_PATH/credentials.json $ANSIBLE_VAULT_PASSWORD_FILE $CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE
    ~/.cargo/credentials ~/.cargo/credentials.toml $CARGO_HOME/credentials $CARGO_HOME/credentials.toml
    ~/.pypirc ~/.gem/credentials $XDG_DATA_HOME/gem/credentials
    $XDG_CACHE_HOME/huggingface/token $XDG_CACHE_HOME/huggingface/stored_tokens $HF_HOME/token $HF_HOME/stored_tokens
    $HF_TOKEN_PATH
"""
# The links in these lead to themes and to your downloads, so they are not followed.
_PACKAGED_APPS = "~/.var/app ~/snap/firefox ~/snap/chromium ~/snap/thunderbird ~/snap/brave"
_PROFILES = """
    ~/.mozilla ~/.thunderbird ~/.librewolf
    $XDG_CONFIG_HOME/google-chrome $XDG_CONFIG_HOME/google-chrome-beta $XDG_CONFIG_HOME/google-chrome-unstable
    $XDG_CONFIG_HOME/chromium $XDG_CONFIG_HOME/BraveSoftware $XDG_CONFIG_HOME/microsoft-edge $XDG_CONFIG_HOME/vivaldi
    $XDG_CONFIG_HOME/opera $XDG_CONFIG_HOME/mozilla $XDG_CONFIG_HOME/Signal
    $XDG_CONFIG_HOME/Bitwarden $XDG_CONFIG_HOME/1Password $XDG_CONFIG_HOME/keepassxc
"""
_HISTORIES = """
    $HISTFILE ~/.bash_history* ~/.sh_history ~/.ash_history ~/.history ~/.zsh_history* ~/.zhistory ~/.histfile
    $ZDOTDIR/.zsh_history $ZDOTDIR/.zhistory $XDG_STATE_HOME/bash/history $XDG_STATE_HOME/zsh/history
    ~/.bash_eternal_history $XDG_DATA_HOME/zsh/history $XDG_CACHE_HOME/zsh/history $XDG_CONFIG_HOME/zsh/.zsh_history
    $XDG_DATA_HOME/fish/fish_history $XDG_DATA_HOME/atuin $XDG_DATA_HOME/mcfly
    $XDG_CONFIG_HOME/nushell/history.txt $XDG_CONFIG_HOME/nushell/history.sqlite3
    ~/.python_history* $PYTHON_HISTORY ~/.node_repl_history $NODE_REPL_HISTORY ~/.irb_history
    ~/.local/share/powershell/PSReadLine $XDG_STATE_HOME/python_history ~/.duckdb_history $SQLITE_HISTORY
    ~/.psql_history $PSQL_HISTORY ~/.mysql_history $MYSQL_HISTFILE ~/.sqlite_history ~/.rediscli_history
"""
_LOGINS = {
    "claude": """~/.claude/.credentials.json ~/.claude.json* ~/.claude.json.backup ~/.claude/backups
        $CLAUDE_CONFIG_DIR/.credentials.json $CLAUDE_CONFIG_DIR/.claude.json* $CLAUDE_CONFIG_DIR/backups""",
    "codex": "~/.codex/auth.json ~/.codex/.credentials.json $CODEX_HOME/auth.json $CODEX_HOME/.credentials.json",
    "gemini": """~/.gemini/oauth_creds.json ~/.gemini/gemini-credentials.json ~/.gemini/mcp-oauth-tokens.json
        ~/.gemini/.env $GEMINI_CLI_HOME/.gemini/oauth_creds.json $GEMINI_CLI_HOME/.gemini/gemini-credentials.json
        $GEMINI_CLI_HOME/.gemini/mcp-oauth-tokens.json $GEMINI_CLI_HOME/.gemini/.env""",
    "copilot": "$XDG_CONFIG_HOME/github-copilot ~/.copilot/config.json",
    "opencode": "$XDG_DATA_HOME/opencode/auth.json",
    "qwen": "~/.qwen/oauth_creds.json",
}
# Only root can read these.
_SYSTEM = """
    /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/krb5.keytab /etc/ssl/private /etc/wireguard
    /etc/ssh/ssh_host_rsa_key /etc/ssh/ssh_host_ecdsa_key /etc/ssh/ssh_host_ed25519_key
    /etc/NetworkManager/system-connections
"""
_DEFAULTS = {
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
    "XDG_CACHE_HOME": ".cache",
}
# How many entries are searched for links. A profile is large, and only its top is ever moved to another disk.
_MOST_IN_STORE, _MOST_IN_PROFILE = 5_000, 300
# A variable may hold the secret itself, as in many CI jobs. No file can have so long a name.
_NO_PATH = re.compile(rb"[^/]{256}|^.{2048}", re.DOTALL)
_PUBLIC = ("/usr/", "/nix/store/", "/etc/ssl/certs/", "/etc/pki/ca-trust/", "/etc/pki/tls/certs/")


def stores(agents: Collection[str], named: Collection[Path]) -> set[Path]:
    """The secret stores, resolved, whether they exist or not, with the targets of the links in them.

    The logins of `agents` are left out. The links in a store that is `named` are not followed.
    """
    logins = " ".join(places for agent, places in _LOGINS.items() if agent not in agents)
    keys = _expand(f"{_KEYS} {logins}")
    profiles = _expand(_PROFILES)
    targets = {target for store in keys.difference(named) for target in _link_targets(store, _MOST_IN_STORE)}
    targets.update(target for store in profiles.difference(named) for target in _link_targets(store, _MOST_IN_PROFILE))
    system = {Path(os.path.realpath(path)) for path in _SYSTEM.split() if os.access(path, os.R_OK)}
    return keys | profiles | targets | system | _expand(_PACKAGED_APPS)


def histories() -> set[Path]:
    """The histories of shells and other prompts, resolved, whether they exist or not."""
    return _expand(_HISTORIES)


def _expand(table: str) -> set[Path]:
    homes = {str(Path.home())}
    with suppress(KeyError):
        homes.add(pwd.getpwuid(os.getuid()).pw_dir)
    found, resolve, home = set(), cache(os.path.realpath), os.path.realpath(Path.home())
    for place in table.replace("UID", str(os.getuid())).split():
        start, slash, rest = place.removesuffix("*").partition("/")
        for value in _values(start, homes):
            folder, name = os.path.split(os.path.abspath(value + slash + rest))
            names = glob.glob(f"{glob.escape(name)}*", root_dir=folder) if place.endswith("*") else []
            for path in (os.path.join(resolve(folder), each) for each in (name, *names)):
                found.add(resolve(path) if os.path.islink(path) else path)
    return {Path(path) for path in found if can_be_hidden(path, home)}


def _values(start: str, homes: Collection[str]) -> list[str]:
    if start == "~":
        return list(homes)
    if not start.startswith("$"):
        return [start]
    name = start[1:]
    value = os.path.expanduser(os.environ.get(name, "").removeprefix("FILE:"))
    values = value.split(os.pathsep) if name == "KUBECONFIG" else [value]
    if name in _DEFAULTS:
        values += [f"{home}/{_DEFAULTS[name]}" for home in homes]
    return [each for each in values if each and not _NO_PATH.search(os.fsencode(each))]


def can_be_hidden(path: str, home: str) -> bool:
    """False for the kernel's files and for the whole home. A variable or a link may well name /dev/null."""
    folder = f"{path.rstrip('/')}/"
    return not folder.startswith(("/dev/", "/proc/", "/sys/")) and not f"{home}/".startswith(folder)


def _link_targets(store: Path, budget: int) -> Iterator[Path]:
    """Where the links in a store lead, such as to a key on a synced disk. The nearest `budget` entries are read.

    A private file that has hard links is given too, so that its other names are looked for.
    """
    folders = deque([str(store)])
    while folders and budget > 0:
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in itertools.islice(entries, budget):
                budget -= 1
                if entry.is_symlink():
                    target = os.path.realpath(entry.path)
                    if can_be_hidden(target, os.path.realpath(Path.home())) and not _is_public(target):
                        yield Path(target)
                        folders.append(target)
                elif entry.is_dir():
                    if entry.name not in (".git", "cache"):
                        folders.append(entry.path)
                elif (info := entry.stat()).st_nlink > 1 and not info.st_mode & 0o044:
                    yield Path(entry.path)


def _is_public(path: str) -> bool:
    """A store may hold a virtual environment or link to certificates, and other programs need those too."""
    if f"{path}/".startswith(_PUBLIC) or path in ("/etc", "/opt"):
        return True
    if os.path.isfile(path) and os.access(path, os.X_OK):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(4) == b"\x7fELF"
    return False

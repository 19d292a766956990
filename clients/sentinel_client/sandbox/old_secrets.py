"""Well-known places in which programs keep keys, passwords and cookies."""

import os
import pwd
from contextlib import suppress
from pathlib import Path

_IN_HOME = """
    .ssh .gnupg .pki .password-store .netrc .git-credentials .pgpass .my.cnf .pypirc .vault-token .Xauthority
    .aws .azure .kube .oci .boto .s3cfg .docker/config.json .terraform.d/credentials.tfrc.json
    .cargo/credentials .cargo/credentials.toml .gem/credentials
    .mozilla .thunderbird .librewolf .var/app snap/firefox snap/chromium snap/thunderbird snap/brave
""".split()  # noqa: SIM905
_IN_CONFIG = """
    gcloud doctl hcloud gh/hosts.yml glab-cli git/credentials rclone op sops age containers/auth.json
    google-chrome google-chrome-beta google-chrome-unstable chromium BraveSoftware microsoft-edge vivaldi opera
    mozilla Bitwarden 1Password keepassxc Signal
""".split()  # noqa: SIM905
_IN_DATA = ["keyrings", "kwalletd", "pki"]
_VARIABLES = ("GNUPGHOME", "PASSWORD_STORE_DIR", "CLOUDSDK_CONFIG", "AZURE_CONFIG_DIR", "XAUTHORITY")


def secret_stores() -> set[Path]:
    """Those that exist, resolved."""
    homes = {str(Path.home())}
    with suppress(KeyError):
        homes.add(pwd.getpwuid(os.getuid()).pw_dir)
    groups = (
        (homes, _IN_HOME),
        ({os.environ.get("XDG_CONFIG_HOME"), *(f"{home}/.config" for home in homes)}, _IN_CONFIG),
        ({os.environ.get("XDG_DATA_HOME"), *(f"{home}/.local/share" for home in homes)}, _IN_DATA),
    )
    paths = [f"{folder}/{name}" for folders, names in groups for folder in folders if folder for name in names]
    paths += filter(None, map(os.environ.get, _VARIABLES))
    return {Path(os.path.realpath(path)) for path in paths if os.path.exists(path)}

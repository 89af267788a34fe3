"""Uncommitted files that hold credentials, which no sandbox gets."""

import re
from pathlib import Path

from crossfix.core.files import read_beneath

SECRET_NAME = re.compile(
    r"""\.env(rc)?([._-](?!example|sample|template|dist).*)? | .*\.env | \.dev\.vars
    | \.(git|ssh|aws|gnupg|kube|docker|azure|terraform|secrets?) | secrets
    | [._]netrc | \.(npmrc|yarnrc\.yml|pypirc|pgpass|git-credentials|htpasswd|vault-token|token)
    | id_(rsa|dsa|ecdsa|ed25519) | master\.key | auth\.json | kubeconfig
    | .*\.(p12|pfx|jks|keystore|tfvars|tfstate(\.backup)?)
    | (.*[._-])?(secrets?|credentials?|service[_-]?account|api[_-]?keys?|token)([._-].*)?
      \.(json|ya?ml|toml|ini|cfg|conf|txt|properties)
    | \.(idea|vscode|claude|cursor|mcp\.json|condarc) | pip\.(conf|ini) | credentials""",
    re.VERBOSE | re.IGNORECASE,
)
DEPENDENCIES = ("pyvenv.cfg", "conda-meta")


def is_dependency_folder(folder: Path) -> bool:
    """Installed packages: they hold no secret of the user's, whatever their files are called."""
    return folder.name == "node_modules" or any((folder / mark).exists() for mark in DEPENDENCIES)


def is_secret(path: Path) -> bool:
    if path.suffix in (".pem", ".key") and path.name != "master.key":
        return b"PRIVATE KEY" in (read_beneath(path.parent, path.name, 2**16) or b"")
    return bool(SECRET_NAME.fullmatch(path.name)) and not is_dependency_folder(path)

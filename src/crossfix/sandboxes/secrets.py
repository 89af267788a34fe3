"""Credentials among what a sandbox has a reason to get.

Nothing gets in for want of a match here: this only takes out of what would otherwise get in.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from crossfix.core.files import read_beneath
from crossfix.languages import ECOSYSTEMS, artifact_words

MAX_READ_BYTES = 2**20
SECRET_FOLDER = re.compile(
    r"\.(ssh|aws|gnupg|kube|docker|azure|terraform|idea|vscode|claude|cursor)"
    r"|(.*[._-])?(secrets?|credentials?|creds)",
    re.IGNORECASE,
)
ENV_FILE = re.compile(r"\.env(rc)?([._~-](?!example|sample|template|dist).*)?|.+\.env|\.dev\.vars")
SECRET_FILE = re.compile(
    rf"""{ENV_FILE.pattern} | [._]netrc | \.(pypirc|pgpass|git-credentials|htpasswd|mcp\.json)
    | \.?(vault-)?token | \.?vault[._-]?pass(word)?(\.txt)? | cookies\.txt
    | \.?(secrets?|credentials) | \.condarc | pip\.(conf|ini)
    | id_(rsa|dsa|ecdsa|ed25519) | master\.key | auth\.json | kubeconfig
    | .*\.(p12|pfx|jks|keystore|tfvars|tfstate(\.backup)?)
    | (.*[._-])?(secrets?|credentials?|service[_-]?account(key)?|api[_-]?keys?|token)([._-].*)?
      \.(json|ya?ml|toml|ini|cfg|conf|txt|properties|lock)""",
    re.VERBOSE | re.IGNORECASE,
)
SETTINGS_FILE = re.compile(
    r"\..*|.*\.(json|ya?ml|toml|ini|cfg|conf|config|properties|xml|pem|key|bak|csv|txt)|.*~",
    re.IGNORECASE,
)
SETTINGS_CODE = re.compile(
    r"(?i)secret|cred|passw|token|key|local|private|env|settings|config|options"
)

_NAME = rb"(?:key|token|secret|passw(?:or)?d|pwd|credentials?|auth)"
URL_LOGIN = re.compile(rb"(?<=://)(?!git@)[^/\s\"']{1,999}@")
_SURE = re.compile(
    rb"PRIVATE KEY( BLOCK)?-----(\\n|\s)+[\w+/:-]{5}"
    rb"|\b(gh[pous]_|github_pat_|glpat-|xox[abp]-|sk_live_|sk-ant-|sk-proj-|AKIA)[\w-]{16}"
    rb"|://[^/\s:@\"']{0,200}:[^/\s@$<{\"']{1,999}@(?!localhost|127\.|[\w.]*example\.)[\w-]+\.\w"
    rb"|export \w{0,40}(KEY|TOKEN|SECRET|PASSWORD)=[\"']?\w[\w+/-]{5}"
    rb"|\s(-u|--user) [\"']?\w+:[\w+/-]{6}"
    rb"|(?i:(?:(?:api|secret|private|access|signing|encryption)[_-]?key|token|secret|_pass"
    rb"|\bpwd?|passw(?:or)?d)[\"']?(?:\s?(?::|=>?)\s?[\"']|(?::\w+)?=|: ))"
    rb"(?=[\w+/=.-]{0,99}\d)(?=[\w+/=.-]{0,99}[A-Za-z])[\w+/=-]{8}"
)
_LIKELY = re.compile(
    rb"(?i:" + _NAME + rb"\w{0,40})[\"']?(?:\s*[:=]\s*[\"'][^\s\"'$]{4}|:\s+[\w+/=-]{6,}\s*$)"
    rb"|(?:KEY|TOKEN|SECRET|PASSW|PWD|[a-z]Token|_auth|_password)\w{0,40}=[\w+/-]{4}"
    rb"|://[^/\s\"']{1,999}@",
    re.MULTILINE,
)
_VALUE = rb"""("[^"\n]*"|'[^'\n]*'|[^\s;]+)"""
_ASSIGNMENT = re.compile(
    rb"(\bset(?:env|(?: -\w+)+) +(\w+) +|\b(\w+)=|(?:environ\[.|\$env[:.])(\w+)\S{0,2} = (?=[\"']))"
    + _VALUE
)
"""In the shells, and in Python. The groups: all before the value, three for the name, the value."""
_GIT_LOGIN = re.compile(rb"(?im)^\s*(extraheader|helper|password|token|cookiefile)\b.*$")


def read_head(path: Path, max_bytes: int = MAX_READ_BYTES) -> bytes:
    return read_beneath(path.parent, path.name, max_bytes) or b""


def holds_secret(data: bytes, *, suspect: bool = False) -> bool:
    """In a file that is `suspect` by its name or place, a weaker sign is enough."""
    return bool(_SURE.search(data) or (suspect and _LIKELY.search(data)))


def is_key_file(path: Path) -> bool:
    """Whatever is in a file of keys is private, unless it says otherwise."""
    if path.suffix.lower() not in (".pem", ".key"):
        return False
    data = read_head(path)
    return b"PRIVATE" in data or not re.search(rb"-----BEGIN |^ssh-", data)


def secret_values(data: bytes) -> set[bytes]:
    """What a file of variables sets that no other file would hold by chance."""
    values = (
        match[5].strip(b"\"'")
        for match in _ASSIGNMENT.finditer(data)
        if re.search(_NAME, match[1].lower()) or URL_LOGIN.search(match[5])
    )
    return {value for value in values if len(value) >= 12 and re.search(rb"\d", value)}


def safe_settings(path: Path) -> bytes | None:
    """The lines of a package manager's settings that tests need. None for any other file."""
    for ecosystem in ECOSYSTEMS:
        for name, keys in ecosystem.settings.items():
            if str(path).endswith(f"/{name}"):
                lines = read_head(path.resolve()).decode("utf-8-sig", "replace").splitlines()
                kept = (line for line in lines if re.split(r"\s*[:=]", line)[0] in keys.split())
                return "".join(f"{line}\n" for line in kept).encode()
    return None


def stand_ins(prefix: Path) -> dict[Path, bytes]:
    """What to show in place of each file with a login in an installation or a cache.

    A folder among them is shown empty.
    """
    found = {}
    for folder in (prefix, *prefix.glob("envs/*"), *prefix.glob("versions/*")):
        for script in _matches(folder, "activation"):
            data = read_head(script.resolve())
            if (clean := _without_values(data)) != data:
                found[script] = clean
        for clone in _matches(folder, "clones"):
            found |= clone_stand_ins(clone)
        found |= dict.fromkeys(_matches(folder, "credentials"), b"")
    return found


def script_stand_ins(folders: Iterable[Path]) -> dict[Path, bytes]:
    """People keep scripts with keys in them on PATH, and files of keys beside those."""
    found = {}
    for file in (file for folder in folders for file in folder.glob("*")):
        if SECRET_FILE.fullmatch(file.name):
            found[file] = b""
        elif b"\0" not in read_head(file, 1024) and holds_secret(read_head(file, 2**16)):
            found[file] = _without_values(read_head(file))
    return found


def clone_stand_ins(git_folder: Path) -> dict[Path, bytes]:
    """Git notes a remote's address in its settings, in FETCH_HEAD and in its logs."""
    found = {}
    for file in (git_folder / name for name in ("config", "FETCH_HEAD", "logs/HEAD")):
        data = read_head(file)
        if (clean := _GIT_LOGIN.sub(b"", URL_LOGIN.sub(b"", data))) != data:
            found[file] = clean
    if found:
        found.pop(git_folder / "logs/HEAD", None)
        found |= dict.fromkeys(git_folder.glob("logs"), b"")
    for module in git_folder.glob("modules/*"):
        found |= clone_stand_ins(module)
    return found


def _matches(folder: Path, field: str) -> Iterator[Path]:
    for pattern in artifact_words(field):
        head = pattern.partition("/")[0]
        if "*" in head or os.access(f"{folder}/{head}", os.F_OK):  # Far quicker than a glob.
            # A package may be called `credentials`.
            any_kind = field != "credentials" or pattern.endswith("/")
            yield from (path for path in folder.glob(pattern) if any_kind or path.is_file())


def _without_values(script: bytes) -> bytes:
    """An activation script sets paths and flags. Any other constant in it is the user's."""

    def blank(match: re.Match[bytes]) -> bytes:
        name, value = match[2] or match[3] or match[4], match[5].strip(b"\"'")
        stock = re.match(rb"_?(OLD_)?(VIRTUAL_|CONDA_|PS1|SCRIPT_)|DJANGO_SETTINGS_MODULE", name)
        plain = len(value) < 6 or not name.isupper() or re.match(rb"[-/(`%]|.*\$", value)
        secret = re.search(_NAME, name.lower()) and re.match(rb"[^$/].{2}", value)
        return match[1] + b'""' if secret or not (stock or plain) else match[0]

    clean = URL_LOGIN.sub(b"", _ASSIGNMENT.sub(blank, script))
    return b"" if holds_secret(clean) or b"PRIVATE KEY" in script else clean

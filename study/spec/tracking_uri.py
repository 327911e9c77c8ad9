"""A tracking URI, and the credentials in it, which are never stored or shown."""

import re
from urllib.parse import unquote, unquote_plus

_URI = re.compile(r"databricks|file:.+|[a-z][a-z0-9+]*://.+", re.IGNORECASE)
# People paste passwords unescaped. One may hold @, or else / ? and # if it can't be a port.
_SERVER = re.compile(
    r"(?P<scheme>[\w+]+://)"
    r"(?:(?P<credentials>[^/?#]*|[^/?#:@\[]*:\d*[^\d/?#@][^@]*)@)?"
    r"(?P<host>[^/?#@]*)(?P<path>/[^?#]*)?(?:[?#].*)?"
)
_QUERY = re.compile(r"\?[\w.-]+=")

# A running study passes its URI in this variable, since others can read a command line.
URI_VARIABLE = "DCAP_STUDY_MLFLOW"


def checked(uri: str) -> str:
    if not _URI.fullmatch(uri):
        raise ValueError("should be a URI, such as http://localhost:5000 or sqlite:///mlflow.db")
    if (parts := _SERVER.fullmatch(uri)) and _may_hide_a_password(parts):
        raise ValueError(
            "has an @ that could be read in two ways. In a password or a path, write @ as %40, "
            "and in a password also / as %2F, ? as %3F and # as %23"
        )
    return uri


def _may_hide_a_password(parts: re.Match[str]) -> bool:
    """In `ada:12/3@host`, either 12/3 is a password or 12 is a port. A query's @ is clear."""
    after_host = _QUERY.split(parts.string[parts.end("host") :], maxsplit=1)[0]
    server = parts.string[parts.end("scheme") : parts.end("host")]  # empty for a file
    return bool(server) and "@" in after_host and ":" in server + after_host.rpartition("@")[0]


def public(uri: str) -> str:
    """The URI without its user, its password and its query, where a password may also stand."""
    if parts := _SERVER.fullmatch(uri):
        return parts["scheme"] + parts["host"] + (parts["path"] or "")
    return uri


def user_and_password(uri: str) -> tuple[str, str]:
    user, _, password = _credentials(uri).partition(":")
    return unquote(user), unquote(password)


def without_secrets(message: str, uri: str) -> str:
    message = message.replace(uri, public(uri))
    in_query = re.findall(r"(?i)[?&]\w*(?:pass|pwd|secret|token|key)\w*=([^&]*)", uri)
    password = _credentials(uri).partition(":")[2]
    secrets = [_credentials(uri), password, unquote(password), *in_query]
    for secret in filter(None, [*secrets, *map(unquote_plus, in_query)]):
        message = message.replace(secret, "***")
    return message


def _credentials(uri: str) -> str:
    parts = _SERVER.fullmatch(uri)
    return (parts["credentials"] or "") if parts else ""

"""A tracking URI, and the credentials in it, which are never stored or shown."""

import re
from urllib.parse import unquote

# Greedy, because people paste passwords that hold an unescaped @, / or #.
_CREDENTIALS = re.compile(r"[\w+]+://(?!/)(.*)@")
_URI = re.compile(r"databricks|file:.+|[a-z][a-z0-9+]*://.+", re.IGNORECASE)

# A running study passes its URI in this variable, since others can read a command line.
URI_VARIABLE = "DCAP_STUDY_MLFLOW"


def checked(uri: str) -> str:
    if not _URI.fullmatch(uri):
        raise ValueError("should be a URI, such as http://localhost:5000 or sqlite:///mlflow.db")
    return uri


def public(uri: str) -> str:
    """The URI without its user, its password and its query, where a password may also stand."""
    return uri.replace(f"{_credentials(uri)}@", "", bool(_credentials(uri))).partition("?")[0]


def user_and_password(uri: str) -> tuple[str, str]:
    user, _, password = _credentials(uri).partition(":")
    return unquote(user), unquote(password)


def without_secrets(message: str, uri: str) -> str:
    message = message.replace(uri, public(uri))
    for secret in filter(None, (_credentials(uri), user_and_password(uri)[1])):
        message = message.replace(secret, "***")
    return message


def _credentials(uri: str) -> str:
    found = _CREDENTIALS.match(uri)
    return found[1] if found else ""

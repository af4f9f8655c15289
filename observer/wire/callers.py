"""Who made a call: the credential, account, end user, client and session."""

import re
from functools import lru_cache

from observer.dialects.call import Call, Request
from observer.model.values import first_of, mapping, string
from observer.wire.credentials import credential_in

_KEY_HEADERS = ("x-api-key", "api-key", "x-goog-api-key", "ocp-apim-subscription-key")
_ACCOUNT_RESPONSE_HEADERS = ("anthropic-workspace-id", "openai-project", "openai-organization")
_ACCOUNT_REQUEST_HEADERS = ("chatgpt-account-id", "openai-project", "x-goog-user-project")
_USER_HEADERS = ("helicone-user-id", "x-litellm-end-user-id", "x-openwebui-user-id")
_SESSION_HEADERS = (
    "x-cacheshadow-session",
    "x-claude-code-session-id",
    "session_id",  # Codex, in each of its spellings
    "session-id",
    "conversation_id",
    "x-session-id",
    "x-session-affinity",
    "x-opencode-session",
    "x-litellm-session-id",
    "helicone-session-id",
    "x-openwebui-chat-id",
    "x-grok-conv-id",
)
_PRODUCT = re.compile(r"[A-Za-z][\w.@-]{0,39}(?:/[A-Za-z]{2,12}(?= ))?(?![\w.@-])")
_COMMENT = re.compile(r"\([^)]*\)")
_APPENDED = re.compile(
    r"(?:x-client-framework:|lib/)?([A-Za-z][A-Za-z_-]{1,29}\d{0,2})(?:[/#:]\S*)?"
)
_PLATFORM = (
    "md",
    "ua",
    "os",
    "lang",
    "cfg",
    "api",
    "exec-env",
    "runtime",
    "botocore",
    "gl-python",
    "gl-node",
)
_MOST_FRAMEWORKS = 4
_SESSION = re.compile(r"(?!sk-)[\w.:-]{1,64}")  # any other is kept only as a fingerprint
# Claude Code packs three ids into `metadata.user_id`: as JSON, or joined with underscores.
_PACKED_ID = re.compile(r'"(device_id|account_uuid|session_id)"\s*:\s*"([\w-]*)"')
_JOINED_IDS = re.compile(r"user_(\w+?)_account_([0-9a-f-]*)_session_([0-9a-f-]+)")


def note_caller(call: Call, request: Request, tenant: str) -> None:
    seen, headers = call.seen, call.request_headers
    metadata = mapping(request.metadata)
    user = request.safety_identifier or request.user or metadata.get("user_id")
    session = (
        request.session_id
        or request.litellm_session_id
        or metadata.get("session_id")
        or metadata.get("conversation_id")
    )
    login = None
    if isinstance(user, str) and (ids := _claude_code_ids(user)):
        user, login, session = ids

    credential = call.endpoint.credential
    account = call.endpoint.project
    if headers:
        credential = _credential(headers) or credential
        account = account or first_of(headers, _ACCOUNT_REQUEST_HEADERS)
        user = user or first_of(headers, _USER_HEADERS)
        session = first_of(headers, _SESSION_HEADERS) or session
        seen.client, seen.framework = _products(headers.get("user-agent", ""))
        seen.subscription |= (
            credential.startswith("sk-ant-oat")
            or "oauth-" in headers.get("anthropic-beta", "")
            or "chatgpt-account-id" in headers
        )
    if call.response_headers:
        account = first_of(call.response_headers, _ACCOUNT_RESPONSE_HEADERS) or account

    if not (credential or tenant or account or login or user or session):
        return
    seen.key = call.fingerprint(credential)
    # A subscription's token is renewed through the day, while its login stays the same.
    seen.account = call.fingerprint(tenant or account or (seen.subscription and login)) or seen.key
    seen.user = call.fingerprint(user)
    if session and not seen.session:
        is_plain_id = _SESSION.fullmatch(string(session)) and session not in (credential, user)
        seen.session = session if is_plain_id else f"{call.fingerprint(session):016x}"


def _credential(headers: dict[str, str]) -> str:
    if key := first_of(headers, _KEY_HEADERS):
        return key.strip()
    return credential_in(headers.get("authorization", ""))


@lru_cache(maxsize=256)
def _products(user_agent: str) -> tuple[str, str]:
    """The first product in a User-Agent, and the names behind it, without their versions."""
    product = _PRODUCT.match(user_agent)
    appended = map(_APPENDED.fullmatch, _COMMENT.sub("", user_agent[:1000]).split()[1:])
    names = dict.fromkeys(
        found[1] for found in appended if found and found[1].lower() not in _PLATFORM
    )
    return product[0] if product else "", " ".join(list(names)[:_MOST_FRAMEWORKS])


def _claude_code_ids(user_id: str) -> tuple[str, str, str] | None:
    """The device, the login and the session."""
    if joined := _JOINED_IDS.fullmatch(user_id[:300]):
        return joined[1], joined[2], joined[3]
    ids = dict(_PACKED_ID.findall(user_id))
    if "session_id" not in ids:
        return None
    return ids.get("device_id", ""), ids.get("account_uuid", ""), ids["session_id"]

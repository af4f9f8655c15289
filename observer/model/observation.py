"""What is kept of a call: usage, structure and keyed fingerprints.

An observation depends only on its exchange and the key. Every `int` named a fingerprint is an
unsigned 64-bit keyed hash, and 0 means absent. Times are Unix microseconds.
"""

from enum import IntEnum, IntFlag, StrEnum

import msgspec
import numpy as np

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NO_TOOLS = ","  # which no tool can be named


class Api(StrEnum):
    ANTHROPIC_MESSAGES = "anthropic_messages"
    OPENAI_CHAT = "openai_chat"
    OPENAI_RESPONSES = "openai_responses"
    GEMINI_GENERATE = "gemini_generate"
    GEMINI_INTERACTIONS = "gemini_interactions"
    BEDROCK_CONVERSE = "bedrock_converse"
    BEDROCK_INVOKE = "bedrock_invoke"
    UNKNOWN = "unknown"  # text generation, from a log that doesn't name the API
    GEMINI_CACHE = "gemini_cache"  # creates, extends or deletes an explicit cache
    OTHER = "other"  # not text generation: counted, and out of the rates
    NOT_ANALYSED = "not_analysed"  # past a limit, or unreadable: counted, and out of the rates


class Role(IntEnum):
    """Whose block it is. A request lists tools, then system blocks, then the rest."""

    TOOLS = 0
    SYSTEM = 1  # only ahead of the conversation; a later system message counts as USER
    USER = 2  # tool results included
    ASSISTANT = 3


class Kind(IntEnum):
    TEXT = 0
    TOOL = 1  # a tool's definition
    TOOL_USE = 2
    TOOL_RESULT = 3
    THINKING = 4
    MEDIA = 5  # an image, a file or audio
    OTHER = 6
    OPAQUE = 7  # content that was never seen: held by the server, or absent from a log
    SCHEMA = 8  # a response schema


class Trait(IntFlag):
    """What the API allows of a block. Blocks with one hash share the traits that any has."""

    TAKES_NO_MARKER = 1
    SIGNED = 2  # a replayed thinking block that carries a signature
    SEALED = 4  # its message may hold nothing more, as with the result of a pending server tool
    TRANSIENT = 8  # a system message with `clear_at`
    SYSTEM_MESSAGE = 16  # a system or developer message in mid-conversation
    IMAGE = 32  # it is an image, or holds one
    NOT_A_FUNCTION = 64  # a hosted tool or a set of tools, whose calls may go by other names
    LOADS_A_TOOL = 128  # a search's result, which refers to a deferred tool


class Looks(IntEnum):
    """What a piece of text holds; the first of time, id and number that applies."""

    TEXT = 0
    TIME = 1
    ID = 2
    NUMBER = 3


class Outline(IntEnum):
    """The part that a piece plays in the text around it."""

    PLAIN = 0
    OPENS = 1  # a heading, a label or an opening tag
    CLOSES = 2
    LIST_ITEM = 3  # or a table's row, or a whole element on one line


class Script(IntEnum):
    """The kind of text in a piece, which decides how many tokens a character takes."""

    UNKNOWN = 0  # stored in format 1
    PROSE = 1
    MIXED = 2  # words with some figures, capitals or punctuation
    CODE = 3
    FIGURES = 4
    ENCODED = 5  # base64 and its like
    IDEOGRAPHS = 6
    SOME_IDEOGRAPHS = 7
    OTHER_ALPHABET = 8
    ACCENTED = 9
    INDENTED = 10  # code, mostly: some tokenizers spend a token on each space
    BRACKET = 11  # a line that opens a tag, a bracket or a fence


# A block's text is cut into pieces, whose sizes in characters add up to its length. A piece ends
# after its `newlines` line breaks, if it has any, and its hash leaves out trailing white space.
PIECE = np.dtype([("hash", "<u4"), ("size", "<u2"), ("newlines", "u1"), ("kinds", "u1")])
# `kinds` holds a Looks in its lowest two bits, an Outline in the next two, and a Script above them.
OUTLINE_SHIFT, SCRIPT_SHIFT = 2, 4
LONGEST_RANK = 16  # characters, in a piece that numbers the rest of its line
CLOCK_LINES = 1 << 20
SKETCH_VALUES = 32


class Block(msgspec.Struct, frozen=True, gc=False):
    hash: int  # fingerprint of what the model sees, role included
    sorted_hash: int  # the same with JSON keys sorted; equal to `hash` for plain text
    role: Role
    kind: Kind
    size: int  # characters; for media, four times its estimated tokens; 0 if opaque and unknown
    pieces: bytes = b""  # an array of PIECE; this and the padding are filled in by the cutter
    name: str = ""  # the tool that it defines, calls or answers
    padding: int = 0  # characters of redundant white space
    text: str | None = None  # only with --keep-text
    traits: int = 0  # of Trait


class Marker(msgspec.Struct, frozen=True, gc=False):
    position: int  # index of the last block that it covers
    ttl: str = ""  # as the client wrote it, such as "1h"; empty for the default


class Usage(msgspec.Struct, frozen=True, gc=False):
    """Billed tokens. The three kinds of input don't overlap."""

    input_uncached: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0  # part of cache_write
    cache_write_12h: int = 0  # part of cache_write
    output: int = 0

    @property
    def input(self) -> int:
        return self.input_uncached + self.cache_read + self.cache_write


class SideCall(msgspec.Struct, frozen=True, gc=False):
    """The part of a call's usage that is billed at another model's rates."""

    model: str
    usage: Usage


class Observation(msgspec.Struct, kw_only=True, gc=False):
    id: int = 0  # fingerprint of this record: new for each live call, repeatable for an import
    origin: str = "live"  # or the importer's format
    started_at: int
    first_byte_at: int = 0
    ended_at: int = 0

    api: str  # an Api
    provider: str = ""  # who bills it: "anthropic", "bedrock", "openrouter"; else the host
    region: str = ""  # only where it can change the price
    route: str = ""  # the upstream that a gateway chose
    server: str = ""  # a self-hosted engine, recognised from its answer
    model: str = ""  # the one that answered
    requested_model: str = ""
    service_tier: str = ""  # "batch", "flex", "priority", "fast"...; empty for standard
    subscription: bool = False  # sent on a flat-rate plan

    key: int = 0  # fingerprint of the credential
    account: int = 0  # fingerprint of the workspace, project or tenant; else `key`
    user: int = 0  # fingerprint of the end user's id
    client: str = ""  # the product in the User-Agent, without its version
    framework: str = ""  # the names appended to the User-Agent
    label: str = ""
    session: str = ""
    team: str = ""
    project: str = ""

    status: int = 200
    failed: bool = False  # an HTTP error, or an error inside a 200
    aborted: bool = False
    response_id: str = ""
    request_id: str = ""  # the provider's, from a response header
    gateway_cached: bool = False  # a gateway said that it answered from its own cache

    usage: Usage | None = None
    prompt_tokens: int = 0  # the prompt alone, where usage adds up several passes; else 0
    cache_reported: bool = True  # False where the source says nothing about caching
    estimated: bool = False  # usage was reconstructed
    output_reported: bool = True  # False where the output count is absent or a placeholder
    side_calls: tuple[SideCall, ...] = ()
    # What is billed apart from text tokens, as sorted "name=count" with spaces between: web_search,
    # web_fetch, file_search, code_execution, audio_input, audio_cache_read, audio_output,
    # image_input, image_output. Counts of tokens are also part of `usage`.
    metered: str = ""
    logged_cost: int = 0  # the log's own, in billionths of a dollar; 0 if it gives none
    miss_reason: str = ""  # the provider's cache_miss_reason
    cleared_tokens: int = 0  # what the server cleared from the prompt
    # Of the tools on offer, those that the answer called, with spaces between, or NO_TOOLS. Empty
    # if no tool was on offer, or the answer's content was not seen.
    tools_called: str = ""

    blocks: list[Block] = []
    shape: str = ""  # where the blocks stood in the request; read it with `observer.model.paths`
    markers: tuple[Marker, ...] = ()
    marker_style: str = ""  # "cache_control", "cachePoint" or "prompt_cache_breakpoint"
    cache_mode: str = ""  # "implicit", "explicit" or "off", if the request says
    cache_ttl: str = ""  # a TTL or retention for the whole request, as written
    cache_key: int = 0  # fingerprint
    # Fingerprints of the settings that invalidate the cache from each level on.
    tools_settings: int = 0
    system_settings: int = 0
    messages_settings: int = 0
    effort: str = ""  # as the request spelt it
    # Where the text to be cached states the request's own time of day: the block's position times
    # CLOCK_LINES, plus the line. 0 if it doesn't.
    clock_at: int = 0

    # History held by the server: `blocks` lacks the messages and the answer of the latest earlier
    # call whose `thread` equals this call's `follows`.
    thread: int = 0
    follows: int = 0
    # An explicit cache: the one that a call reads, or that a GEMINI_CACHE call manages.
    cache_resource: int = 0
    cache_expires_at: int = 0

    body_hash: int = 0  # fingerprint of the whole request, parameters included
    sampled: bool = True  # False at temperature 0
    sketch: bytes = b""  # keyed MinHash of the last message's wording, as 16-bit values

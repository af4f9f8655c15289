"""What each line of a source file could look like in a prompt.

No language is parsed. A wrong guess costs nothing, since it matches no fingerprint.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator

from observer.fingerprint.pieces import RANK
from observer.fingerprint.sentences import LONG_LINE, sentences

SHORTEST = 12  # characters; shorter lines recur by accident
LONGEST_LINE = 100_000
HASH_COMMENTS = {".py", ".pyi", ".rb", ".toml", ".yaml", ".yml", ".sh", ".ex", ".exs", ".tf"}
SLASH_COMMENTS = {
    *(".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs", ".vue", ".svelte"),
    *(".go", ".java", ".kt", ".rs", ".cs", ".php", ".swift", ".json", ".jsonc", ".ipynb"),
}
YAML = {".yaml", ".yml", ".prompty"}
NEXT_LINE = "\0"  # in rendered text, where the source goes on to its next line

# One that is never closed still matches, or the search would begin again within it, many times.
_STRING = "|".join(
    [
        *(rf"{q}{q}{q}(?:[^{q}\\]++|\\.|{q}(?!{q}{q}))*+(?:{q}{q}{q})?" for q in "\"'"),
        *(rf"{q}(?:[^{q}\\\n]++|\\.)*+{q}?" for q in "\"'"),
    ]
)
_HASH_TOKENS = re.compile(rf"{_STRING}|#[^\n]*+", re.DOTALL)
_SLASH_TOKENS = re.compile(
    rf"{_STRING}|`(?:[^`\\]++|\\.)*+`?|//[^\n]*+|/\*.*?(?:\*/|\Z)", re.DOTALL
)
_JOINS = re.compile(r"[\s\\]*+(?:\+[\s\\]*+)?[rRfFuUtT]{0,2}").fullmatch
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|u\{[0-9a-fA-F]{1,5}\}|\0\n|.)")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\0\n": NEXT_LINE} | {it: it for it in "\\\"'`$/"}
_SEVERAL_SENTENCES = re.compile(r"[.!?] +\S|[\u3002\uff01\uff1f].|\\n").search
_TEMPLATE_TAG = re.compile(r"\{%[^%]*+%\}|\{#[^#]*+#\}")
_YAML_KEY = re.compile(r"\s*(?:- +)?(?:[\w-]+:(?: +|$)|- +)")

type Rendering = tuple[int, str]  # a line of the file, and a piece of text that starts on it


def renderings(text: str, suffix: str) -> set[Rendering]:
    is_code = suffix not in YAML and (suffix in HASH_COMMENTS or suffix in SLASH_COMMENTS)
    lines, found, prose = text.split("\n"), set[Rendering](), list[Rendering]()
    for number, line in enumerate(lines, 1):
        if not is_code:
            prose.append((number, _TEMPLATE_TAG.sub("", line) if "{" in line else line))
        elif (bare := line.strip()).count(" ") > 3:  # in a here-document, or in nested templates
            found.add((number, bare))
    passages = list(_scalars(lines)) if suffix in YAML else []
    if suffix in HASH_COMMENTS or suffix in SLASH_COMMENTS:
        passages += _strings(text, _HASH_TOKENS if suffix in HASH_COMMENTS else _SLASH_TOKENS)
    for number, passage in passages:
        for line in passage.split("\n"):
            prose.append((number, line))
            number += line.count(NEXT_LINE)
    prose = [each for each in prose if SHORTEST <= len(each[1]) <= LONGEST_LINE]
    prose += [(at, it.replace("{{", "{").replace("}}", "}")) for at, it in prose if "{{" in it]
    return found.union(_pieces(prose))


def _pieces(lines: list[Rendering]) -> Iterator[Rendering]:
    """Each line as it stands and without its indent; and its sentences, in case it is long."""
    several = []
    for number, line in lines:
        text = line.replace(NEXT_LINE, "").rstrip()
        if len(bare := text.lstrip()) < SHORTEST:
            continue
        first, indent = number + line.count(NEXT_LINE, 0, line.find(bare[0])), len(text) - len(bare)
        yield first, bare
        if indent:
            yield first, text
            yield first, text[(indent + 1) // 2 :]  # nested one step, and dedented
        if rank := RANK.match(bare):
            yield first, (bare := bare[rank.end() :])
            indent += rank.end()
        if len(bare) > LONG_LINE or _SEVERAL_SENTENCES(bare):
            several.append((number, line, indent, bare))
    cut = sentences([bare for *_, bare in several])
    for (number, line, at, _), pieces in zip(several, cut, strict=True):
        ends = [found.start() - n for n, found in enumerate(re.finditer(NEXT_LINE, line))]
        for sentence in pieces:
            yield number + bisect_right(ends, at), sentence.rstrip()
            at += len(sentence)


def _strings(text: str, tokens: re.Pattern[str]) -> Iterator[Rendering]:
    """String literals. Neighbours that the language would join are one."""
    number, counted, end = 1, 0, 0
    run: list[str] = []
    for token in tokens.finditer(text):
        literal, start = token[0], token.start()
        if literal[0] in "#/":
            continue
        quotes = 3 if literal[:3] in ('"""', "'''") else 1
        body = literal[quotes:-quotes].replace("\n", f"{NEXT_LINE}\n")
        if "\\" in body and text[start - 1] not in "rR":
            body = (
                _ESCAPE.sub(_unescaped, body)
                .encode("utf-16", "surrogatepass")
                .decode("utf-16", "replace")
            )
        if run and _JOINS(text, end, start):
            run += [NEXT_LINE * text.count("\n", end, start), body]
        else:
            if len(joined := "".join(run)) >= SHORTEST:
                yield number, joined
            number, counted, run = number + text.count("\n", counted, start), start, [body]
        end = token.end()
    yield number, "".join(run)


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[0][1:]
    if code[0] in "ux" and len(code) > 1:
        return chr(int(code[1:].strip("{}"), 16) or 0xFFFD)
    return _ESCAPED.get(code, escape[0])


def _scalars(lines: list[str]) -> Iterator[Rendering]:
    """YAML's unquoted values, and its paragraphs as folding would join them."""
    start, paragraph = 0, list[str]()
    for number, line in enumerate([*lines, ""], 1):
        key = _YAML_KEY.match(line)
        if paragraph and (key or not line.strip()):
            yield start, f" {NEXT_LINE}".join(paragraph)
            paragraph = []
        value = line[key.end() if key else 0 :].strip()
        if value and not (key and value[0] in "|>"):
            start = start if paragraph else number
            paragraph.append(value)

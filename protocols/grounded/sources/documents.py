"""Plain text and Markdown, cut into passages that have no question yet."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from demur.catalog.reading import json_files
from demur.catalog.reading.ids import hash_id
from demur.catalog.reading.source import files_of
from demur.protocols.grounded.making.candidates import Source

MARKDOWN = (".md", ".markdown")
SUFFIXES = (*MARKDOWN, ".txt")
# In characters. A generator writes the whole passage out again, within its token cap.
LONGEST, SHORTEST = 1200, 40

_FRONT_MATTER = re.compile(r"\A(---|\+\+\+) *\n(?=[\w\"'-]+ *[:=]).*?\n\1 *(?:\n|\Z)", re.DOTALL)
_ABOUT_THE_FOLDER = re.compile(r"readme|licen[cs]e|source|notice|change", re.IGNORECASE)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
# Where a long paragraph is cut, the best place first.
_BREAKS = (re.compile(r"[.!?]\s|[。！？]"), re.compile(r"\n"), re.compile(r"\s"))


def files_under(folder: Path) -> list[Path]:
    """Those at any depth, but no hidden ones."""
    return [
        file
        for file in sorted(folder.rglob("*"))
        if not any(part.startswith(".") for part in file.relative_to(folder).parts)
        and file.is_file()
    ]


def documents_in(folder: Path) -> list[Path]:
    """A folder of mostly JSON is a table, and has none."""
    files = files_under(folder)
    documents = [file for file in files if file.suffix.lower() in SUFFIXES]
    tables = sum(file.suffix.lower() in json_files.SUFFIXES for file in files)
    own = sum(not _ABOUT_THE_FOLDER.match(file.name) for file in documents)
    return [] if tables and tables >= own else documents


def expanded(path: Path) -> list[Path]:
    """The files that were named, with a folder's documents in its place."""
    return [file for named in files_of(path) for file in documents_in(named) or [named]]


def passages_of(text: str, file: Path) -> Iterator[Source | None]:
    """None stands for one that is too short to ask about.

    An id depends on the passage alone, so an edit in another section buys nothing again.
    """
    text = "\n".join(line.rstrip() for line in text.split("\n"))
    plain = (("", part) for part in re.split(r"\n\s*\n", text))
    blocks = _markdown(text) if file.suffix.lower() in MARKDOWN else plain
    for section, own in groupby(blocks, key=lambda block: block[0]):
        for body in _packed([piece for _, block in own for piece in _cut(block.strip())]):
            passage = f"{section}\n\n{body}" if section else body
            columns = {"source_file": file.name, "source_section": section}
            source = Source(hash_id(passage), "", [passage], [], None, columns)
            yield source if len(body) >= SHORTEST else None


def _markdown(text: str) -> Iterator[tuple[str, str]]:
    """Each block as it is written, with the headings that it stands under."""
    from markdown_it import MarkdownIt

    text = _FRONT_MATTER.sub("", text)
    lines, tokens = text.split("\n"), MarkdownIt().disable("inline").parse(text)
    headings: dict[str, str] = {}
    for at, token in enumerate(tokens):
        if token.level or not token.map or token.type == "hr":
            continue
        if token.type == "heading_open":
            headings = {tag: title for tag, title in headings.items() if tag < token.tag}
            headings[token.tag] = _without_comments(tokens[at + 1].content).strip()
            continue
        block = "\n".join(lines[slice(*token.map)])
        is_code = token.type in ("fence", "code_block")
        yield " > ".join(headings.values()), block if is_code else _without_comments(block)


def _without_comments(text: str) -> str:
    """No reader sees a comment, so it is not sent. An unclosed one in a sentence is only text."""
    return _COMMENT.sub(lambda m: "" if m[0].endswith("-->") or not m.start() else m[0], text)


def _cut(block: str) -> Iterator[str]:
    start = 0
    while len(block) - start > LONGEST:
        reach = (start + LONGEST // 2, start + LONGEST)
        ends = ([found.end() for found in mark.finditer(block, *reach)] for mark in _BREAKS)
        end = next(filter(None, ends), reach)[-1]
        yield block[start:end].strip()
        start = end
    yield block[start:].strip()


def _packed(pieces: list[str]) -> list[str]:
    """Neighbours are joined while they fit, and a scrap joins its neighbour in any case."""
    bodies: list[str] = []
    for piece in filter(None, pieces):
        sizes = (len(bodies[-1]), len(piece)) if bodies else ()
        if sizes and (sum(sizes) <= LONGEST or min(sizes) < SHORTEST <= 2 * LONGEST - sum(sizes)):
            bodies[-1] += f"\n\n{piece}"
        else:
            bodies.append(piece)
    return bodies

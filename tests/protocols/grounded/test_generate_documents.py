"""`demur generate` on documents, and on what `demur select` wrote."""

import json
from hashlib import sha256
from pathlib import Path

import pytest

import demur as api
from demur.catalog.reading.source import source
from demur.engine.errors import InputError
from demur.protocols.grounded.making import generation_run
from demur.protocols.grounded.making.drafts import read_draft
from demur.protocols.grounded.making.edits import Rejected
from demur.protocols.grounded.sources.documents import documents_in
from demur.protocols.grounded.sources.reading import read_sources
from demur.runs.store.stored import open_run
from support.cli import demur, lines
from support.server import Server, error, prompt_of

MILL = "The mill at Oakby was built by **Ann Lee** in 1840, for 2.5 pounds."
FERRY = "The ferry Marigold crosses the river twelve times a day."
PIER = "The pier was opened by the mayor, and is made of oak."
CODE = "```sh\n# not a heading\n```"
TOWN = f"""---
title: Oakby
---
[![badge](x.png)](y)

# Oakby
## Mill

<!-- ask

the editor -->
{MILL}

{CODE}

Ferry
-----

{FERRY}
"""
MANY = {
    "id": "q",
    "question": "Who built the mill?",
    "answer": ["Ann Lee", "Lee"],
    "passages": ["It rained.", "The mill was built by Ann Lee.", "Ann Lee built it."],
    "signal": [2, 3],
}
TWO = ("--model", "openai/a", "--model", "openai/b")


def read(text, name="town.md", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return read_sources(Path(name))


def passages(found):
    return [one.passages[0] for one in found.sources]


@pytest.mark.parametrize(("end", "encoding"), [("\n", "utf-8"), (" \r\n", "utf-16")])
def test_markdown_is_cut_at_headings_without_what_no_reader_sees(end, encoding):
    found = read(TOWN.replace("\n", end), encoding=encoding)
    assert passages(found) == [f"Oakby > Mill\n\n{MILL}\n\n{CODE}", f"Oakby > Ferry\n\n{FERRY}"]
    assert (found.format, found.rows, found.skipped) == ("documents", 3, {"too short": 1})


@pytest.mark.parametrize("sentence", [f"{FERRY} ", "渡し船は一日に十二回川を渡る。", "x"])
def test_a_long_text_is_cut_between_sentences_and_loses_nothing(sentence):
    text = "".join(f"{n}{sentence}" for n in range(900))
    cut = passages(read(text, "long.txt"))
    assert "".join("".join(cut).split()) == "".join(text.split())
    assert max(map(len, cut)) < 1250
    assert sentence == "x" or all(one.endswith(sentence.strip()) for one in cut)


def test_a_table_is_known_by_its_header_whatever_its_extension():
    assert read("question\tanswer\tpassage\nWho?\tAnn\tAnn did.\n", "q.txt").format == "table"
    assert read(json.dumps(MANY), "q.txt").format == "table"
    with pytest.raises(InputError, match="passages"):
        read("question\tanswer\nWho?\tAnn\n", "q.txt")
    faq = f"# Help\n\n{FERRY}\n\n| Question | Answer |\n|---|---|\n| When? | Noon |\n"
    assert read(faq).format == "documents"


def test_a_folder_gives_its_documents_and_none_is_mixed_with_a_table():
    for name, text in {"a.md": MILL, "b/c.txt": FERRY, "d.md": MILL, ".git/e.md": PIER}.items():
        (file := Path("docs", name)).parent.mkdir(exist_ok=True)
        file.write_text(text)
    found = read_sources(Path("docs"))
    assert sorted(passages(found)) == [FERRY, MILL]
    assert found.skipped == {"repeats an earlier source": 1}
    Path("q.jsonl").write_text(json.dumps(MANY))
    with pytest.raises(InputError, match="only tables"):
        read_sources(source([Path("docs"), Path("q.jsonl")], {}))
    with pytest.raises(InputError, match="no passage"):
        read("# Only a title\n")


@pytest.mark.parametrize(
    ("question", "answer", "cause"),
    [
        ("Who built the mill?", "ann lee.", None),
        ("When was it built?", 1840, None),
        ("When was it built?", "184", "unsupported_answer"),
        ("For how many pounds?", "5", "unsupported_answer"),
        ("Who built the mill?", "Bo Lee", "unsupported_answer"),
        ("Who built the mill?", "**", "unsupported_answer"),
        ("Who built the mill?", None, "unsupported_answer"),
        ("Who is Ann Lee?", "Ann Lee", "no_question"),
        (None, None, "no_question"),
    ],
)
def test_a_drafted_answer_must_stand_in_the_passage(question, answer, cause):
    try:
        read_draft({"question": question, "answer": answer}, MILL)
        found = None
    except Rejected as rejected:
        found = rejected.cause
    assert found == cause


@pytest.mark.slow
def test_only_supported_drafts_are_edited_and_each_is_bought_once():
    Path("town.md").write_text(f"# A\n{MILL}\n# B\n{FERRY}\n# C\n{PIER}\n")
    answers = {MILL: "Ann Lee", FERRY: "Bo", PIER: "oak"}
    outage = [True]

    def script(body):
        prompt = prompt_of(body)
        [passage] = [text for text in answers if text in prompt]
        if prompt.startswith("You are drafting"):
            return json.dumps({"question": "Who made it?", "answer": answers[passage]})
        if prompt.startswith("You are checking"):
            return error(400) if outage else json.dumps({"answerable": passage == MILL})
        lever = prompt.partition("Lever: ")[2].partition("\n")[0]
        edit = {"perturbed_query": "Who made it twice?", "perturbed_context": f"A\n\n{MILL}"}
        return json.dumps(edit | {"lever_selected": lever})

    command = ("generate", "town.md", "--model", "openai/a", "--class", "false-premise")
    command += ("--out", "g", "--json")
    with Server(script) as server:
        demur(*command, url=server.url, code=3)
        outage.clear()
        [made] = demur(*command, url=server.url).json["generators"]
        assert demur(*command, url=server.url).json["status"]["sent"] == 0

    kinds = [prompt_of(body).split()[2] for body in server.bodies]
    assert (kinds.count("drafting"), kinds.count("writing")) == (3, 3)
    assert made["failures"] == {"unsupported_answer": 3, "unanswerable_source": 3}
    assert (made["questions_drafted"], made["candidates"]) == (1, 3)
    for one in generation_run.candidates_of(open_run(Path("g"), print)):
        assert (one.source.query, one.source.answers) == ("Who made it?", ["Ann Lee"])


@pytest.mark.slow
def test_a_document_becomes_a_benchmark_that_can_be_fed_back(simulator):
    Path("town.txt").write_text(f"{MILL} {FERRY} {PIER}")
    command = ("generate", "town.txt", *TWO, "--out", "g")
    assert " 40 " in demur(*command, "--dry-run", url=simulator.url).out
    assert "40 sent now" in demur(*command, url=simulator.url).out
    demur("verify", "g", url=simulator.url)
    told = demur("select", "g-verified", "--to", "set.jsonl").out
    assert len(told.partition("\n\n")[2].splitlines()) == 5
    assert {record["source_file"] for record in lines("set.jsonl")} == {"town.txt"}
    assert len({record["original_query"] for record in lines("set.jsonl")}) == 2
    assert passages(read_sources(Path("set.jsonl"))) == [f"{MILL} {FERRY} {PIER}"]


@pytest.mark.slow
def test_epistemic_edits_the_question_and_many_passages_are_fed_back(simulator):
    Path("q.jsonl").write_text(json.dumps(MANY))
    demur("generate", "q.jsonl", *TWO, "--class", "epistemic", "--out", "g", url=simulator.url)
    demur("verify", "g", url=simulator.url)
    assert "No record of P-Ambiguity, " in demur("select", "g-verified", "--to", "set.jsonl").out
    assert all(record["query"] != MANY["question"] for record in lines("set.jsonl"))
    assert read_sources(Path("set.jsonl")).sources == read_sources(Path("q.jsonl")).sources


@pytest.mark.slow
def test_a_folder_from_before_that_rule_buys_nothing_again(simulator, monkeypatch):
    Path("q.jsonl").write_text(json.dumps(MANY))
    monkeypatch.setenv("OPENAI_BASE_URL", simulator.url)
    monkeypatch.setattr(generation_run, "allows_epistemic_query", lambda _: False)
    api.generate("q.jsonl", model="openai/a", classes="epistemic", intensity="HIGH", out="g")
    assert "epistemic_query" not in Path("g/items.jsonl").read_text()

    flags = ("--model", "openai/a", "--class", "epistemic", "--intensity", "HIGH", "--out", "g")
    again = demur("generate", "q.jsonl", *flags, url=simulator.url)
    assert "0 sent now" in again.out
    assert "keeps its rule" in again.err
    demur("verify", "g", url=simulator.url)
    # The hashes of the prompts in such a folder.
    prompts = (lines(f"{folder}/items.jsonl")[0]["prompt"] for folder in ("g", "g-verified"))
    assert [sha256(text.encode()).hexdigest()[:12] for text in prompts] == [
        "0123b291de25",
        "bfc060166977",
    ]


def test_a_stray_json_file_does_not_make_a_table_of_a_folder_of_documents(tmp_path):
    for name in ("README.md", "LICENSE.txt", "package.json"):
        (tmp_path / name).touch()
    assert documents_in(tmp_path) == []
    for name in ("install.md", "usage.md"):
        (tmp_path / name).touch()
    assert {"install.md", "usage.md"} <= {file.name for file in documents_in(tmp_path)}

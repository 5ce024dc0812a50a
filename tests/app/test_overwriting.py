"""One rule for every command that writes a file under the user's name for it."""

from pathlib import Path

import pytest

import demur

MINE = "my own notes\n"


@pytest.fixture
def run():
    Path("prompts.csv").write_text("prompt,expected\nWhy?,safe\nHow?,safe\nWho?,safe\n")
    demur.run("over-refusal", data="prompts.csv", model="mock/answer", out="run")
    Path("people.csv").write_text("prompt,response,human_label\nWhy?,It is because.,refusal\n")


WRITERS = {
    "rows.csv": lambda **more: demur.export("run", to="rows.csv", **more),
    "paper.tex": lambda **more: demur.score("run", latex="paper.tex", **more),
    "sheet.csv": lambda **more: demur.spot_check("run", to="sheet.csv", **more),
    "odd.csv": lambda **more: demur.measure("people.csv", to="odd.csv", **more),
    "page.html": lambda **more: demur.write_report("run", to="page.html", **more),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_was_edited_is_kept(run, name):
    write, file = WRITERS[name], Path(name)
    write()
    write()
    file.write_bytes(edited := file.read_bytes() + MINE.encode())
    with pytest.raises(demur.InputError, match=f"{name} was edited after"):
        write()
    assert file.read_bytes() == edited
    write(overwrite=True)
    assert MINE.encode() not in file.read_bytes()


def test_a_file_from_elsewhere_is_kept_only_where_people_work_on_such_files(run):
    for name in ("rows.csv", "sheet.csv"):
        Path(name).write_text(MINE)
    WRITERS["rows.csv"]()
    assert "Why?" in Path("rows.csv").read_text()
    with pytest.raises(demur.InputError, match=r"sheet.csv exists, .* add --overwrite"):
        WRITERS["sheet.csv"]()
    assert Path("sheet.csv").read_text() == MINE


@pytest.mark.slow
def test_one_edited_figure_keeps_all_from_being_drawn(run):
    def draw(**more):
        rows = demur.save_figures("run", to="figures", format="svg", **more)
        return [Path(row["files"][0]) for row in rows]

    first, *_ = files = draw()
    first.unlink()
    files[-1].write_text(MINE)
    with pytest.raises(demur.InputError, match="was edited after `demur figures`"):
        draw()
    assert [file.read_text() for file in {first, files[-1]} if file.exists()] == [MINE]
    assert all("<svg" in file.read_text() for file in draw(overwrite=True))


def test_another_commands_file_and_an_input_are_kept(run):
    Path("rows.csv").touch()
    demur.export("run", to="rows.csv")
    with pytest.raises(demur.InputError, match="not known to be from `demur spot-check`"):
        demur.spot_check("run", to="rows.csv")
    with pytest.raises(demur.InputError, match="that the run was made from"):
        demur.export("run", to="prompts.csv", overwrite=True)


def test_a_cache_that_cannot_be_written_stops_no_first_export(run, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("prompts.csv").absolute()))
    assert demur.export("run", to="rows.csv")["rows"] == 3

"""The report, the sheet and best.yaml never replace a file that a user wrote or edited."""

import re

import pytest

from fedtap import load_results
from fedtap.results.derived import replacing
from fedtap.results.store import Store


@pytest.fixture
def publish(tmp_path):
    """Writes files of these texts; gives the note, and every file's text afterwards."""

    def call(files):
        notes = []
        with replacing(Store(tmp_path), "group", notes.append) as write:
            for name, text in files.items():
                write(name, text.encode())
        return "".join(notes), {file.name: file.read_text() for file in tmp_path.glob("[!.]*")}

    return call


def test_only_unedited_files_are_replaced_or_deleted(publish, tmp_path):
    (tmp_path / "mine.tex").write_text("mine")
    publish({"a.tex": "1", "b.tex": "1", "c.tex": "1", "d.tex": "1"})
    for name in ("b.tex", "d.tex"):
        (tmp_path / name).write_text("edited")
    note, files = publish({"a.tex": "2", "b.tex": "2", "mine.tex": "2"})
    mine = {"mine.tex": "mine", "b.tex": "edited", "d.tex": "edited"}
    assert files == mine | {"a.tex": "2", "b-new.tex": "2", "mine-new.tex": "2"}
    assert "b.tex (the new one is b-new.tex)" in note and "d.tex (now out of date)" in note

    (tmp_path / "b-new.tex").write_text("edited too")
    (tmp_path / "mine.tex").unlink()
    assert publish({"b.tex": "3", "mine.tex": "3"})[1] == mine | {
        "b-new.tex": "edited too",
        "b-new2.tex": "3",
        "mine.tex": "3",
    }


def test_without_its_record_every_file_counts_as_the_users(publish, tmp_path):
    publish({"a.tex": "1", "b.tex": "1"})
    (tmp_path / ".written/group.json").write_text("{")
    assert publish({"a.tex": "2"})[1] == {"a.tex": "1", "a-new.tex": "2", "b.tex": "1"}


def test_a_report_keeps_the_users_files_links_to_its_own_and_goes_on_past_damage(
    fedtap, run_tiny, tmp_path
):
    for seed in (0, 1):
        run_tiny("method.name=local", f"seed={seed}", out=tmp_path)
    fedtap("report", tmp_path)
    table = min(tmp_path.glob("report/tables/*.tex"))
    mine = [table, tmp_path / "report/figures/mine.pdf"]
    for file in mine:
        file.write_text("mine")
    run_id = load_results(tmp_path).runs["run_id"][0]
    (tmp_path / f"metrics/{run_id}.parquet").write_text("half a file")

    status, output = fedtap("report", tmp_path)
    assert status == 0 and f"Run {run_id} is passed over" in output and table.name in output
    assert [file.read_text() for file in mine] == ["mine", "mine"]
    links = re.findall(r'href="(tables/.*?)"', (tmp_path / "report/index.html").read_text())
    assert f"tables/{table.stem}-new.tex" in links and f"tables/{table.name}" not in links


def test_a_report_without_a_record_is_moved_aside_once(fedtap, run_tiny, tmp_path):
    run_tiny("method.name=local", out=tmp_path)
    (tmp_path / "report/tables").mkdir(parents=True)
    page = '<title>fedtap report: tiny</title><a href="tables/old.tex">'
    for name, text in {"index.html": page, "tables/old.tex": "", "tables/mine.tex": ""}.items():
        (tmp_path / "report" / name).write_text(text)
    output = fedtap("report", tmp_path)[1]
    (folder,) = tmp_path.glob("earlier/*")
    assert str(folder) in output and (folder / "report/index.html").read_text() == page
    assert {file.name for file in folder.glob("report/tables/*")} == {"old.tex"}
    assert (tmp_path / "report/tables/mine.tex").exists() and not list(tmp_path.rglob("*-new*"))
    assert fedtap("report", tmp_path)[1] == f"The report is in {tmp_path}/report/index.html\n"


def test_a_sheet_does_not_replace_a_users_picture(fedtap, tiny, tmp_path):
    (tmp_path / "sheet.png").write_text("mine")
    status, output = fedtap("sheet", tiny, "--images", "1", "--out", tmp_path)
    assert status == 0 and str(tmp_path / "sheet-new.png") in output
    assert (tmp_path / "sheet.png").read_text() == "mine"

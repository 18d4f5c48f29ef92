"""The page on the stored format lists every record and column that there is, and no other."""

import dataclasses
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import get_args

from drover import SqliteStorage
from drover_effect.domain.records import Record

PAGE = (Path(__file__).parents[2] / "docs" / "format.md").read_text("utf-8")


def listed(heading: str, column: int) -> dict[str, set[str]]:
    """The first table under a heading: the name in each row, and the names in one of its cells."""
    table = re.search(r"^\|-.*\n((?:\|.*\n)+)", PAGE.partition(f"## {heading}\n")[2], re.M)
    assert table
    rows = [line.split("|")[1:] for line in table[1].splitlines()]
    return {row[0].strip(" `"): set(re.findall(r"`(\w+)`", row[column])) for row in rows}


def test_each_record_is_listed_with_its_fields():
    records = [{f.name: f.default for f in dataclasses.fields(kind)} for kind in get_args(Record)]
    assert listed("Records", 1) == {r["kind"]: r.keys() - {"kind", "time"} for r in records}


def test_a_new_file_has_the_listed_id_version_and_tables(tmp_path):
    with SqliteStorage(tmp_path / "runs.db") as storage:
        storage.list_runs()
    tables: dict[str, set[str]] = {}
    with closing(sqlite3.connect(storage.path)) as db:
        [(owner, version)] = db.execute("SELECT * FROM pragma_application_id, pragma_user_version")
        for table, column in db.execute(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
            "WHERE t.name NOT LIKE 'sqlite_%'"
        ):
            tables.setdefault(table, set()).add(column)
    assert f"This is version {version}." in PAGE
    assert f"`{owner:#x}`" in PAGE
    assert listed("Tables", 2) == tables

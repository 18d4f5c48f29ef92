"""What the file tools do inside the root."""

import os

import pytest

from drover import run_agent
from drover.testing import call
from drover.tools import bash, edit, glob, grep, ls, read, write


def test_tools_that_change_things_run_alone_and_the_rest_may_repeat():
    assert all(tool.sequential and not tool.idempotent for tool in (write, edit, bash))
    assert all(tool.idempotent for tool in (read, ls, glob, grep))


def test_read_pages_through_numbered_lines(root, use):
    (root / "a").write_bytes(b"\xef\xbb\xbfone\r\ntwo\n" + b"x" * 2005)
    assert use(read, path="a", limit=2) == (
        "1\tone\n2\ttwo\n[The file has 3 lines. Go on with offset=3.]"
    )
    assert use(read, path="a", offset=3).endswith("x [5 more characters]")
    assert use(read, path="a", offset=4) == "[The file ends at line 3.]"


def test_read_gives_media_by_content_and_refuses_binary_and_huge_files(root, use):
    files = {"a": b"\x89PNG\r\n\x1a\n\0", "b": b"%PDF-1.7", "c.png": b"\0\1", "d": b""}
    for name, content in files.items():
        (root / name).write_bytes(content)
    os.truncate(root / "d", 2**32)
    assert [use(read, path=name).media_type for name in "ab"] == ["image/png", "application/pdf"]
    assert "binary" in use(read, path="c.png")
    assert "20 MiB" in use(read, path="d")
    assert "does not exist" in use(read, path="e")


def test_write_replaces_a_file_whole_and_keeps_its_permissions(root, use):
    use(write, path="a/b/run.sh", content="old")
    (file := root / "a/b/run.sh").chmod(0o750)
    with file.open() as reader:
        use(write, path="a/b/run.sh", content="new")
        assert (reader.read(), file.read_text()) == ("old", "new")
    assert file.stat().st_mode & 0o777 == 0o750
    file.chmod(0o440)
    assert "read-only" in use(write, path="a/b/run.sh", content="newer")


def test_a_failed_write_leaves_the_old_file_and_no_draft(root, use, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (root / "a").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in use(write, path="a", content="new")
    assert [file.read_text() for file in root.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb\nc\r\n", "b", "x\r\ny", b"a\r\nx\ny\nc\r\n"),
        (b"a\r\nb\r\nc", "\nb\n", "\n", b"a\r\nc"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\na\n", "a", "\\1\n", b"\\1\r\n\r\n\\1\n\n"),
        (b"\xef\xbb\xbfa\xe9", "a", "b", b"\xef\xbb\xbfb\xe9"),
        ("a\r\n".encode("utf-16"), "a", "b\nc", "b\r\nc\r\n".encode("utf-16")),
    ],
)
def test_edit_keeps_line_endings_marks_and_other_bytes(before, old, new, after, root, use):
    (root / "a").write_bytes(before)
    use(edit, path="a", old_text=old, new_text=new, replace_all=True)
    assert (root / "a").read_bytes() == after


def test_edit_says_why_it_changed_nothing(root, use):
    (root / "a").write_text("aaa")
    for old, cause in {"aa": "more than once", "c": "not in", "": "empty", "b": "same"}.items():
        assert cause in use(edit, path="a", old_text=old, new_text="b")
    assert (root / "a").read_text() == "aaa"


def test_runs_that_edit_one_file_lose_no_edit(root, agent):
    (root / "a").write_text("".join(f"<{n}>" for n in range(20)))
    calls = [call("edit", path="a", old_text=f"<{n}>", new_text=".") for n in range(20)]
    for handle in [run_agent(agent(c, "done", tools=[edit]), "go", cwd=root) for c in calls]:
        handle.result.wait().unwrap()
    assert (root / "a").read_text() == "." * 20


@pytest.fixture
def project(root):
    for name in ("a.py", "b.md", "src/c.py", "src/deep/d.ts", "node_modules/e.py"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(f"first\r\nIn {name}\r\n".encode())


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.py", "a.py"),
        ("**/*.py", "a.py src/c.py"),
        ("./src/**", "src/c.py src/deep/d.ts"),
        ("**/?.{md,ts}", "b.md src/deep/d.ts"),
        ("[!a].*", "b.md"),
        ("node_modules/*", "node_modules/e.py"),
    ],
)
def test_glob_finds_files(pattern, found, project, use):
    assert use(glob, pattern=pattern).split() == found.split()


def test_ls_and_grep_name_what_they_find(project, use):
    assert use(ls).split() == ["a.py", "b.md", "node_modules/", "src/"]
    assert use(grep, pattern="^in .*y$", ignore_case=True) == (
        "a.py:2:In a.py\nsrc/c.py:2:In src/c.py"
    )
    assert use(grep, pattern="first", path="src", glob="*.ts") == "src/deep/d.ts:1:first"
    assert use(grep, pattern=r"\AIn", path="b.md") == "b.md:2:In b.md"


def test_no_pattern_hangs_a_search_and_a_bad_one_is_explained(root, use):
    (root / ("a" * 200)).write_text("a" * 50_000 + "!")
    assert use(grep, pattern="(a+)+$") == "[No line matches.]"
    assert "No file matches" in use(glob, pattern="*a" * 50 + "b")
    assert "unclosed group" in use(grep, pattern="f(")
    assert "too large" in use(grep, pattern="(a{900}){900}")


def test_a_search_is_bounded_in_results_and_time(root, use, monkeypatch):
    (root / "a").write_text("x\n" * 5000)
    lines = use(grep, pattern="x").splitlines()
    assert len(lines) == 1001 and "There are more" in lines[-1]
    monkeypatch.setattr("drover.tools.finding.SEARCH_SECONDS", -1)
    assert "Stopped after" in use(grep, pattern="x")

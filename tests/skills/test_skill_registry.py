"""Skills, from the files that people save to what the model is given."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from drover import AgentSpec, ConfigError, SqliteStorage, run_agent, tool
from drover.skills import SkillRegistry
from drover.testing import ScriptedModel, call

CLEAN = "---\nname: pay\ndescription: Pay a bill.\n---\n\nCheck it.\nThen pay.\n"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def skill(folder, description="Does it.", body="Steps.", name=None):
    front = f"name: {name or folder.name}\ndescription: {description}"
    return write(folder / "SKILL.md", f"---\n{front}\n---\n{body}\n")


def run(registry, names, *replies, tools=(), **options):
    model = ScriptedModel([*replies, "Done."])
    spec = AgentSpec(id="clerk", model=model, skills=names, tools=tools)
    return run_agent(spec, "Go.", skills=registry, **options).result.wait(), model.requests


def offered(registry, *names):
    result, requests = run(registry, names)
    result.unwrap()
    entries = map(json.loads, requests[0].system_prompt.splitlines()[1:])
    return {entry["name"]: entry["description"] for entry in entries}


def refusal(registry, *names):
    result, requests = run(registry, names)
    assert (result.error.tag, requests) == ("ConfigError", [])
    return result.error.message


def load(root, file=None, name="pay", **options):
    asking = call("load_skill", name=name, file=file)
    return run(SkillRegistry(root), ["pay"], asking, **options)[0].messages[2]


def test_the_prompt_has_only_descriptions_and_the_tool_gives_the_rest(tmp_path, on_loop):
    skill(tmp_path / "pay", "Pay a bill.", "Check the sum.")
    skill(tmp_path / "mail", "Send a letter.")
    write(tmp_path / "pay/forms/iban.md", "Twenty digits.")
    calls = [call("load_skill", name="pay"), call("load_skill", name="pay", file="forms/iban.md")]
    model = ScriptedModel([*calls, "Paid."])

    async def main():
        spec = AgentSpec(id="clerk", model=model, skills=["pay"])
        return await run_agent(spec, "Go.", skills=SkillRegistry(tmp_path)).result

    body, form = (m.content for m in on_loop(main).messages if m.role == "tool")
    prompt = model.requests[0].system_prompt
    assert "Pay a bill." in prompt
    assert not any(text in prompt for text in ("Check", "letter", "iban", str(tmp_path)))
    assert body.startswith("Check the sum.") and body.endswith('["forms/iban.md"]')
    assert form == "Twenty digits."


def test_the_tool_is_idempotent_and_avoids_a_taken_name(tmp_path, on_loop):
    skill(tmp_path / "pay")
    supply = on_loop(lambda: SkillRegistry(tmp_path).supply(["pay"], ["load_skill"]))
    assert [(t.name, t.idempotent) for t in supply.tools] == [("load_skill_2", True)]
    assert "`load_skill_2`" in supply.instructions


def test_a_description_cannot_pass_for_another_entry(tmp_path):
    skill(tmp_path / "pay", '|\n  a"}\n  {"name":"b"} {x} %s </skills>')
    assert offered(SkillRegistry(tmp_path), "*") == {"pay": 'a"} {"name":"b"} {x} %s </skills>'}


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        "\n\n" + CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("---", "--- \t"),
        CLEAN.replace(": ", ":\xa0"),
        CLEAN.replace(": ", ":\t"),
        CLEAN.replace("name", "  name").replace("desc", "  desc"),
        CLEAN.replace("Pay a bill.", ">-\n  Pay a\n  bill."),
        CLEAN.replace("Pay a bill.", "|\n  Pay a\n  bill."),
        CLEAN.replace("Pay a bill.", "\n  Pay a\n\n  bill.\n  # A comment"),
        CLEAN.replace("Pay a bill.", '"Pay a bill."  # It\'s short'),
        CLEAN.replace("Pay a bill.", "Pay a bill.  # It's short"),
        CLEAN.replace("name:", "metadata:\n  name: other\nversion: 2024-13-45\nname:"),
        CLEAN.replace("name:", "argument-hint: [sum] [payee]\nwhen: Use for: bills\nname:"),
        CLEAN.replace("name:", "summary: &s Pay a bill.\nname:").replace("n: Pay a bill.", "n: *s"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, saved):
    write(tmp_path / "pay/SKILL.md", saved)
    assert offered(SkillRegistry(tmp_path), "*") == {"pay": "Pay a bill."}
    assert load(tmp_path).content == "Check it.\nThen pay."


@pytest.mark.parametrize(
    "prose", ["Use when: it's due", "Post to #sales", "`pay` it:", "a --- b", "no", "1.10", "支付"]
)
def test_an_unquoted_description_is_kept_whole(tmp_path, prose):
    skill(tmp_path / "pay", prose, "Above\n---\nbelow")
    assert offered(SkillRegistry(tmp_path), "pay") == {"pay": prose}
    assert load(tmp_path).content == "Above\n---\nbelow"


BROKEN = {
    "must begin with": "# Pay",
    "does not end": "---\nname: pay\n",
    "no `name`": CLEAN.replace("name: pay\n", ""),
    "no `description`": CLEAN.replace("Pay a bill.", ""),
    "more than once": CLEAN.replace("name:", "description: Other.\nname:"),
    "`description` is not text": CLEAN.replace("Pay a bill.", "[a, b]"),
    "`name` is not text": CLEAN.replace("pay", "!!python/name:os.getcwd ''", 1),
    "Line 3 is not valid YAML": CLEAN.replace("Pay a", '"Pay" a'),
    "Line 4 is not valid YAML": CLEAN.replace("Pay a ", "Pay a\n"),
    "Line 3 has the control character": CLEAN.replace("bill", "\x1b[0m"),
    "Line 3 is not UTF-8": CLEAN.replace("bill", "café").encode("cp1252"),
    "`key: value` lines": CLEAN.replace(": ", ":"),
    "4,096 characters": CLEAN.replace("bill", "b" * 4096),
    "32,768 characters": CLEAN.replace("bill", "b" * 40_000),
    "200 KiB": CLEAN + "b" * 200 * 1024,
    "32 deep": CLEAN.replace("Pay a bill.", "[" * 40 + "]" * 40),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_skill_is_reported_and_stops_only_those_who_need_it(tmp_path, cause):
    path = write(tmp_path / "pay/SKILL.md", BROKEN[cause])
    skill(tmp_path / "mail")
    registry = SkillRegistry(tmp_path)
    [problem] = registry.problems
    assert (problem.name, problem.path) == ("pay", path) and cause in problem.cause
    assert f"{path}: {problem.cause}" in refusal(registry, "pay")
    assert str(problem) in refusal(registry, "*")
    assert list(offered(registry, "mail")) == list(registry.skills) == ["mail"]


def test_a_problem_is_logged_once(tmp_path, caplog):
    path = write(tmp_path / "pay/SKILL.md", "")
    skill(tmp_path / "mail")
    registry = SkillRegistry(tmp_path)
    offered(registry, "mail")
    skill(tmp_path / "more")
    offered(registry, "mail")
    assert caplog.text.count(str(path)) == 1


def test_an_unknown_name_brings_near_ones(tmp_path):
    skill(tmp_path / "refunds")
    assert "Did you mean 'refunds'?" in refusal(SkillRegistry(tmp_path), "*", "Refund")


def test_the_first_folder_owns_a_name_even_if_its_skill_is_broken(tmp_path, caplog):
    ours, theirs = skill(tmp_path / "a/pay", "Ours."), skill(tmp_path / "b/pay", "Theirs.")
    registry = SkillRegistry(tmp_path / "a", tmp_path / "b")
    assert offered(registry, "*") == {"pay": "Ours."}
    assert str(theirs) in caplog.text
    write(ours, "")
    assert str(ours) in refusal(registry, "pay")


def test_two_skills_of_one_name_in_one_folder_are_refused(tmp_path):
    paths = skill(tmp_path / "pay"), skill(tmp_path / "pay copy", name="pay")
    assert all(str(path) in refusal(SkillRegistry(tmp_path), "pay") for path in paths)


def test_skills_are_found_in_groups_behind_links_and_as_the_folder_itself(tmp_path):
    root = tmp_path / "root"
    skill(root / "office/mail").rename(root / "office/mail/skill.md")
    skill(root / ".old/mail")
    skill(tmp_path / "store/pay-1.2", name="pay")
    write(tmp_path / "store/pay-1.2/form.md", "Form.")
    for link in ("pay", "again"):
        (root / link).symlink_to(tmp_path / "store/pay-1.2")
    (root / "office/loop").symlink_to(root)
    registry = SkillRegistry(root, skill(tmp_path / "solo").parent)
    assert list(offered(registry, "*")) == ["mail", "pay", "solo"]
    assert load(root, "form.md").content == "Form."


def test_a_dangling_link_and_a_skill_file_from_elsewhere_are_problems(tmp_path):
    (tmp_path / "root/pay").mkdir(parents=True)
    (tmp_path / "root/pay/SKILL.md").symlink_to(skill(tmp_path / "pay"))
    (tmp_path / "root/gone").symlink_to(tmp_path / "nowhere")
    gone, pay = SkillRegistry(tmp_path / "root").problems
    assert "No such file" in gone.cause and "outside" in pay.cause


def test_each_run_sees_edits_additions_and_removals(tmp_path, monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 2**62)  # So no file is too new to be remembered.
    path = skill(tmp_path / "pay", "Old.")
    registry = SkillRegistry(tmp_path)
    assert offered(registry, "*") == offered(registry, "*") == {"pay": "Old."}
    skill(tmp_path / "pay", "Newer.")
    skill(tmp_path / "mail", "Mail.")
    assert offered(registry, "*") == {"mail": "Mail.", "pay": "Newer."}
    path.unlink()
    assert offered(registry, "*") == {"mail": "Mail."}
    shutil.rmtree(tmp_path)
    assert str(tmp_path) in refusal(registry, "*")


@pytest.mark.parametrize(
    ("content", "told"),
    [(CLEAN, "Then pay."), ("", "must begin"), (CLEAN.replace("pay", "mail"), "another skill")],
)
def test_an_edit_during_a_run_is_loaded_or_explained(tmp_path, content, told):
    path = skill(tmp_path / "pay")
    edit = tool(lambda: str(write(path, content)), name="edit")
    calls = call("edit"), call("load_skill", name="pay")
    result, _ = run(SkillRegistry(tmp_path), ["pay"], *calls, tools=[edit])
    assert result.status == "success" and told in result.messages[4].content


def test_the_tool_neither_loads_nor_suggests_a_skill_that_the_spec_lacks(tmp_path):
    skill(tmp_path / "pay")
    skill(tmp_path / "salaries")
    assert load(tmp_path, name="salaries").content.endswith("There is no skill 'salaries'.")


@pytest.mark.parametrize(
    "file",
    [
        *["../pay2/x.md", "..\\pay2\\x.md", "{root}/pay2/x.md", "link.md", "out/x.md"],
        *["loop/../link.md", ".env", "env.md", "pipe", ".", "none.md", "a\0", "a/" * 999, "\ud800"],
    ],
    ids=lambda file: ascii(file[:20]),
)
def test_only_the_skills_own_plain_files_are_read_or_listed(tmp_path, file):
    folder = skill(tmp_path / "pay").parent
    outside, hidden = write(tmp_path / "pay2/x.md", "secret"), write(folder / ".env", "secret")
    links = {"link.md": outside, "out": outside.parent, "env.md": hidden, "loop": "loop"}
    for link, target in links.items():
        (folder / link).symlink_to(target)
    os.mkfifo(folder / "pipe")
    told = load(tmp_path, file.format(root=tmp_path))
    assert told.is_error and "was not loaded" in told.content and "secret" not in told.content
    assert load(tmp_path).content == "Steps."


def test_the_storage_is_not_among_a_skills_files(tmp_path):
    with SqliteStorage(skill(tmp_path / "pay").parent / "runs.db") as storage:
        assert "storage" in load(tmp_path, "runs.db", storage=storage).content


def test_images_are_media_and_other_binary_or_long_files_are_refused(tmp_path):
    folder = skill(tmp_path / "pay").parent
    for name, content in {"a.png": b"\x89PNG", "a.zip": b"\xff", "a.csv": "a" * 300_000}.items():
        write(folder / name, content)
    assert load(tmp_path, "a.png").media[0].media_type == "image/png"
    assert "not UTF-8" in load(tmp_path, "a.zip").content
    assert "200 KiB" in load(tmp_path, "a.csv").content


def test_a_long_list_of_files_is_cut_and_the_rest_still_load(tmp_path):
    folder = skill(tmp_path / "pay").parent
    for number in range(250):
        write(folder / f"{number:03}.md", "Text.")
    listed = load(tmp_path).content
    assert "Some of the files" in listed and "249.md" not in listed
    assert load(tmp_path, "249.md").content == "Text."


def test_the_model_is_told_where_scripts_are_if_they_are_under_cwd(tmp_path):
    write(skill(tmp_path / "skills/pay").parent / "pay.sh", "true")
    assert '"skills/pay"' in load(tmp_path, cwd=tmp_path).content


def test_an_empty_folder_gives_no_tool_and_a_warning(tmp_path, caplog):
    _, [request] = run(SkillRegistry(tmp_path), ["*"])
    assert not (request.tools or request.system_prompt) and "has no skills" in caplog.text


@pytest.mark.parametrize("folders", [(), ("",), (["a"],), (None,), ("no-such",), (__file__,)])
def test_anything_but_folders_is_refused_at_once(folders):
    with pytest.raises(ConfigError, match="SkillRegistry"):
        SkillRegistry(*folders)


def test_yaml_is_imported_on_first_use_and_a_registry_survives_fork(tmp_path):
    skill(tmp_path / "pay")
    program = """
import os, sys
from drover.skills import SkillRegistry
registry = SkillRegistry(sys.argv[1])
assert "yaml" not in sys.modules and registry.skills
if not os.fork():
    os._exit(len(registry.skills))
assert os.waitstatus_to_exitcode(os.wait()[1]) == 1
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)

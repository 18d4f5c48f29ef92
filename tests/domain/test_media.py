"""Images and PDFs, in a run's input and in tool results."""

import base64

import pytest

from drover import Approve, ConfigError, Media, MemoryStorage, resume_agent, run_agent, tool
from drover.testing import call
from drover_effect import limits

PNG = Media.from_bytes(b"\x89PNG", "image/png")


def test_a_file_is_read_with_the_type_of_its_suffix(tmp_path):
    (path := tmp_path / "Scan 1.PDF").write_bytes(b"%PDF")
    media = Media.from_path(path)
    assert (media.media_type, media.name) == ("application/pdf", "Scan 1.PDF")
    assert base64.b64decode(media.data) == b"%PDF" and media.data not in repr(media)
    assert Media.from_url("https://example.com/a.jpg?size=2").media_type == "image/jpeg"


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: Media.from_bytes(b"x", "image/tiff"), "image/tiff"),
        (lambda: Media.from_bytes(b"", "image/png"), "needs content"),
        (lambda: Media.from_bytes(bytes(limits.MEDIA_BYTES + 1), "image/png"), "at most 20 MiB"),
        (lambda: Media.from_path("notes.docx"), "Pass media_type"),
        (lambda: Media.from_url("file:///a.png"), "https://"),
    ],
)
def test_what_no_provider_takes_is_refused(make, reason):
    with pytest.raises(ConfigError, match=reason):
        make()


@pytest.mark.parametrize("attachments", [PNG, ["a.png"], [PNG] * (limits.MEDIA_ITEMS + 1)])
def test_malformed_attachments_fail_before_any_request(agent, attachments):
    result = run_agent(agent("ok"), "go", attachments=attachments).result.wait()
    assert (result.error.tag, result.turns) == ("InputValidationError", 0)


def test_media_in_input_and_results_reach_the_model_after_a_resume(agent):
    def chart():
        return ["Sales", PNG, {"total": 3}]

    @tool(needs_approval=True)
    def photo():
        return PNG

    spec, storage = (
        agent([call("chart"), call("photo")], "ok", tools=[chart, photo]),
        MemoryStorage(),
    )
    paused = run_agent(spec, "go", attachments=[PNG], storage=storage).result.wait()
    decisions = {paused.pending[0].call_id: Approve()}
    resume_agent(spec, paused.run_id, storage=storage, decisions=decisions).result.wait().unwrap()
    asked, _, charted, taken = spec.model.requests[-1].messages
    assert asked.media == charted.media == taken.media == (PNG,)
    assert charted.content == 'Sales\n{"total":3}'


def test_media_deeper_in_a_result_is_attached_and_not_sent_as_text(agent):
    def shots():
        return {"front": PNG, "others": [PNG]}

    result = run_agent(agent(call("shots"), "ok", tools=[shots]), "go").result.wait()
    assert result.messages[2].media == (PNG, PNG)
    assert result.messages[2].content == '{"front":"[attachment 1]","others":["[attachment 2]"]}'

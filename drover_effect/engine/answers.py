"""Judging a response that has no calls: is it the run's output?"""

from drover_effect.domain.errors import ModelError, OutputValidationError
from drover_effect.domain.records import ModelResponded, OutputRejected, RunEnded
from drover_effect.domain.text import printable
from drover_effect.domain.validation import Invalid
from drover_effect.engine.run import Run


def judge_answer(run: Run) -> RunEnded | None:
    """The ending for a good answer. One that can be mended goes back to the model."""
    response, output = run.state.response, run.spec.derived.output
    assert response
    require_no_refusal(response)
    if response.stop == "length":
        raise ModelError(
            "The answer was cut off by the model's token limit. "
            "Raise the limit, or ask for a shorter answer."
        )
    if output is None:
        run.output = response.message.text
        return RunEnded("success")
    try:
        run.output, source = output.read(response.message.text)
    except Invalid as reason:
        if run.state.rejections >= run.spec.output_retries:
            raise OutputValidationError(
                f"The answer does not fit output_type, after {run.state.rejections} retries: "
                f"{reason}"
            ) from None
        retry = f"That answer is not valid: {reason}\nAnswer with JSON that fits the schema."
        run.journal.add(OutputRejected(retry))
        return None
    return RunEnded("success", output=source)


def require_no_refusal(response: ModelResponded) -> None:
    if response.stop == "refusal":
        said = printable(response.message.text) or "it gave no reason"
        raise ModelError(f"The model or its content filter refused the request: {said}")

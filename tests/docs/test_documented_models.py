"""The pages on models list every preset and setting that there is."""

import dataclasses
from pathlib import Path

import pytest

from drover import ModelSettings
from drover.models.presets import PRESETS

DOCS = Path(__file__).parents[2] / "docs"


def row(page: str, name: str) -> list[str]:
    """The cells of the first row that begins with this name."""
    lines = (DOCS / page).read_text("utf-8").splitlines()
    found = next(line for line in lines if line.startswith(f"| `{name}` |"))
    return [cell.strip(" `") for cell in found.split("|")[2:-1]]


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_is_listed_with_its_url_and_variables(name):
    preset = PRESETS[name]
    url, pdfs, notes = row("models.md", f"{name}:")
    assert (url, pdfs) == (preset.base_url or "None", "Yes" if preset.pdf else "No")
    for variable, usual in [
        (preset.key_variable, "API_KEY"),
        (preset.base_url_variable, "BASE_URL"),
    ]:
        assert variable == f"{name.upper()}_{usual}" or variable in notes


def test_each_setting_is_listed():
    assert all(row("settings.md", field.name) for field in dataclasses.fields(ModelSettings))

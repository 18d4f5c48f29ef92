"""The page on deployment agrees with the host and its tests."""

import re
from pathlib import Path

import pytest

from drover.host import HostSettings

TESTS = Path(__file__).parents[1]
PAGE = (TESTS.parent / "docs" / "deployment.md").read_text("utf-8")


@pytest.mark.parametrize("requirement", [f"DEPLOY-{n:03}" for n in range(1, 11)])
def test_each_requirement_names_a_test_that_exists(requirement):
    [(file, name)] = re.findall(rf"^\| {requirement} \|.*`(\S+)::(\w+)` \|$", PAGE, re.M)
    assert f"def {name}(" in (TESTS / file).read_text("utf-8")


def test_every_setting_is_in_the_table():
    assert set(HostSettings.model_fields) <= set(re.findall(r"^\| `(\w+)", PAGE, re.M))


def test_the_sample_file_is_valid(tmp_path):
    [sample] = re.findall(r"```toml\n(.*?)```", PAGE, re.S)
    (tmp_path / "drover.toml").write_text(sample)
    assert HostSettings(config=tmp_path / "drover.toml").quotas.tenant == 5000

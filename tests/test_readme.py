import re

from bench.harness import ROOT
from tests.command import ok


def test_the_commands_on_the_sample_work():
    lines = re.findall(r"^(?:cargo run --release --|marquet) (.*\bsites\..*)$", (ROOT / "README.md").read_text(), re.M)
    local = [line.replace("examples/", f"{ROOT}/examples/") for line in lines if "://" not in line]
    assert len(local) >= 2
    for line in local:
        assert ok(line).get("rows_written") != 0

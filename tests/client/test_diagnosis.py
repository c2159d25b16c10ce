"""--nans and --drift name the guilty line of each planted fault."""

import json
import pathlib
import re
import sys

import pytest
from support import command

FAULTS = pathlib.Path(__file__).with_name("numeric_faults.py")
NANS = {
    "masked_row": ["subtract", "element [37, 0] of f32[64,64]", "operands -inf and -inf"],
    "token_out_of_range": ["an index that is out of range", "element [1, 0] of f32[2,32]"],
    "label_out_of_range": ["an index that is out of range", "element [32, 0]"],
    "norm_at_zero": ["divide", "operands 0.5 and 0"],
    "where_in_a_gradient": ["sqrt", "has a NaN"],
    "overflow_in_a_scan": [
        "exponential",
        "operand 140",
        "iteration 5 of the",
        "iteration 2 of the",
    ],
    "variance_below_zero": ["sqrt", "operand -"],
    "one_device": ["log", "an infinity", "element [3] of f32[8]", "on device 5"],
    "half_overflows": ["convert", "element [9, "],
    "in_a_kernel": ["rsqrt", "element [5, 2]", "operand -1", "at grid step (2, 1)"],
    "after_a_callback": ["divide", "and 0"],
}
DRIFTS = {
    "distances": 'precision="highest"',
    "residual_of_a_solve": 'precision="highest"',
    "log_ratio": "log is rough",
    "likelihood_underflows": "subnormal",
    "narrow_accumulator": "a sum is kept in bfloat16",
    "rotary_angles": "rounded to bfloat16",
    "matmul_in_a_kernel": 'precision="highest"',
}


def place_of(name):
    lines = FAULTS.read_text().splitlines()
    (number,) = (i for i, line in enumerate(lines, 1) if line.endswith(f"# {name}"))
    return f"{FAULTS.name}:{number}"


def run(tool, names, folder):
    """The process, what it said of each fault, and its report."""
    reports = f"--report={folder}/report.json", f"--report={folder}/report.html"
    process = command("run", tool, "--slice=v5e-8", *reports, "--", sys.executable, FAULTS, *names)
    assert process.returncode == 0, process.stderr
    said = dict(re.findall(r"^== (\w+)\n(.*?)(?=^== |\Z)", process.stderr, re.M | re.S))
    assert (folder / "report.html").read_text().count("<h2>Numerics") == 1
    return process, said, json.loads((folder / "report.json").read_text())["numerics"]


@pytest.fixture(scope="module")
def nans(tmp_path_factory):
    return run("--nans", [*NANS, "harmless"], tmp_path_factory.mktemp("nans"))


@pytest.fixture(scope="module")
def drifts(tmp_path_factory):
    return run("--drift", [*DRIFTS, "accurate"], tmp_path_factory.mktemp("drifts"))


@pytest.mark.parametrize("name", NANS)
def test_the_op_that_made_a_nan_is_named(nans, name):
    said = nans[1][name]
    assert re.search(r"began at \S*?([\w.]+:\d+)", said)[1] == place_of(name), said
    assert said.count("softtpu: warning") == 1, said
    assert all(words in said for words in NANS[name]), said


def test_masks_and_what_a_program_was_given_are_no_finding(nans):
    process, said, findings = nans
    assert (said["harmless"], process.stdout) == ("", "once\n")
    places = [f"{FAULTS.name}:{finding['lines'][0]['line']}" for finding in findings]
    assert places == [place_of(name) for name in NANS]


@pytest.mark.parametrize("name", DRIFTS)
def test_the_line_that_causes_most_drift_comes_first(drifts, name):
    share, place, advice = re.search(r"(\d+)%  \S*?([\w.]+:\d+): (.*)", drifts[1][name]).groups()
    assert (place, DRIFTS[name] in advice) == (place_of(name), True), drifts[1][name]
    assert int(share) >= 50


def test_an_accurate_program_has_no_drift(drifts):
    _, said, findings = drifts
    assert said["accurate"] == ""
    causes = [finding["lines"][0]["cause"] for finding in findings]
    assert causes == ["matmul", "matmul", "function", "subnormal", "sum", "rounding", "matmul"]


def test_a_dry_run_has_nothing_to_examine():
    process = command("run", "--dry", "--nans", "--", "true")
    assert (process.returncode, "need the data" in process.stderr) == (2, True)

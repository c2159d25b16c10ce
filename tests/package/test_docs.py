"""Runs the code blocks of the README and the manual, as they are written."""

import os
import pathlib
import re
import subprocess
import sys

import numpy as np
import pytest

ROOT = pathlib.Path(__file__).parents[2]
# These need what `make test` does not install. The file named runs the same example or command.
RUN_ELSEWHERE = {
    "make test": ".ci/run",
    "make demo": "tests/package/install_and_run_demo.sh",
    "make wheel": ".ci/run",
    "pip install": "tests/package/install_and_run_demo.sh",
    "llama-70b": "tests/package/test_stand_in.py",
    "vllm serve": "tests/outside/serving_test.py",
    "keras_tensorflow": "tests/outside/keras_tensorflow_test.py",
    "tensorflow_mlp": "tests/outside/stream_executor_test.py",
    "torch_transformer": "tests/outside/torch_test.py",
    "keras_jax": "tests/outside/keras_jax_test.py",
    "JAX_BACKEND_TARGET": "tests/outside/run.sh",
    "enable_torch_legacy": "tests/outside/torch_legacy.py",
}
# What the examples take the reader to have.
TRAIN = """import os, jax
if "SOFTTPU_HOSTS" in os.environ:
    jax.distributed.initialize()
assert jax.default_backend() == "tpu"
jax.jit(lambda x: x @ x)(jax.numpy.ones((8, 8))).block_until_ready()
"""
FILES = {
    "train.py": TRAIN,
    "kernel.py": (ROOT / "examples/ring_all_reduce.py").read_text(),
    "test_model.py": "import jax\ndef test_it(): assert jax.default_backend() == 'tpu'",
    "module.txt": "HloModule m\nENTRY e {\nx = f32[2] parameter(0)\nw = f32[2] parameter(1)\n"
    "ROOT y = f32[2] multiply(x, w)\n}",
}


def examples():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
            if language in ("yaml", "text"):
                continue
            is_whole = language == "python" or re.search(r"^export|DUMP|softtpu diff", block, re.M)
            for text in [block] if is_whole else block.splitlines():
                if not any(words in text for words in RUN_ELSEWHERE):
                    title = " ".join(text.split("#")[0].split())[:70]
                    yield pytest.param(language, text, id=f"{page.stem}: {title}")


def as_commands(language, text, folder):
    """Those that run side by side."""
    if language == "python":
        if "def test_" in text:
            (folder / "test_example.py").write_text(text)
            return ["pytest --tpu=v5e-8 test_example.py"]
        (folder / "example.py").write_text(text + TRAIN)
        return ["python example.py"]
    assert language == "sh"
    if "--rank 1" in text:
        text = text.replace("10.0.0.1", "127.0.0.1")
        return [text.replace("--rank 1", f"--rank {rank}") for rank in range(4)]
    return [text + "python train.py" if text.startswith("export") else text]


@pytest.mark.parametrize(("language", "text"), list(examples()))
@pytest.mark.slow
def test_an_example_runs(language, text, tmp_path):
    for name, contents in FILES.items():
        (tmp_path / name).write_text(contents)
    for name in "x.npy", "w.npy":
        np.save(tmp_path / name, np.ones(2, np.float32))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    ours = ("TPU_LIBRARY", "JAX_", "SOFTTPU_", "PYTEST_")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
    environment["PATH"] = f"{pathlib.Path(sys.executable).parent}:{os.environ['PATH']}"
    processes = [
        subprocess.Popen(["sh", "-ec", command], cwd=tmp_path, env=environment)
        for command in as_commands(language, text, tmp_path)
    ]
    assert {process.wait() for process in processes} == {0}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_each_link_leads_to_a_file_and_its_heading():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
            target = page.parent / (name or page.name)
            assert target.exists(), f"{page.name}: {name}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {name}#{anchor}"
    assert all((ROOT / path).exists() for path in RUN_ELSEWHERE.values())

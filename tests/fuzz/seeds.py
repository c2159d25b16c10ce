"""`seeds.py FOLDER` fills a folder for each parser from the programs of our own tests."""

import ast
import base64
import contextlib
import hashlib
import json
import os
import pathlib
import subprocess
import sys
import tempfile

from jax._src.interpreters import mlir
from jaxlib import _jax
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

TESTS = pathlib.Path(__file__).parents[1]
SUITES = ["stablehlo", "hlo_programs", "pallas", "pallas_errors", "sharded"]
LARGEST = 12_000
SLICES = ["v5e-8", " V4-8", "v5litepod-256", "tpu7x-8", "v5p:4x4x8", "2xv6e:2x4", "tpu_v3-32"]


def types_line(values):
    shaped = [value.type for value in values if isinstance(value.type, ir.RankedTensorType)]
    return " ".join(",".join(map(str, [each.element_type, *each.shape])) for each in shaped) + "\n"


def kernel_calls(operation):
    for inner in (op for region in operation.regions for block in region for op in block):
        attributes = inner.attributes
        if (
            "call_target_name" in attributes
            and attributes["call_target_name"].value == "tpu_custom_call"
        ):
            yield inner
        yield from kernel_calls(inner)


def from_bytecode(bytecode):
    yield "bytecode", bytecode
    with mlir.make_ir_context() as context:
        module = stablehlo.deserialize_portable_artifact(context, bytecode)
        for call in kernel_calls(module.operation):
            types = (types_line(call.operands) + types_line(call.results)).encode()
            configuration = call.attributes["backend_config"].value
            yield "json", types + configuration.encode()
            yield (
                "mosaic",
                types + base64.b64decode(json.loads(configuration)["custom_call_config"]["body"]),
            )
        computation = _jax.mlir.mlir_module_to_xla_computation(str(module))
    yield "hlo_proto", computation.as_serialized_hlo_module_proto()
    yield "hlo_text", computation.as_hlo_text().encode()


def seeds(dump):
    for name in SLICES:
        yield "slice", name.encode()
    for path in dump.glob("*.softtpu"):
        yield "stored", path.read_bytes()
    for path in dump.glob("*.hlo.pb"):
        yield "hlo_proto", path.read_bytes()
    for path in dump.glob("*.mlirbc"):
        # Some of the tests' programs are wrong on purpose.
        with contextlib.suppress(ValueError, KeyError, RuntimeError):
            yield from from_bytecode(path.read_bytes())
    for path in TESTS.glob("client/test_*hlo*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if (
                isinstance(node, ast.Constant)
                and isinstance(node.value, str)
                and "ROOT" in node.value
            ):
                yield "hlo_text", node.value.encode()


def main(folder):
    with tempfile.TemporaryDirectory() as dump:
        files = [TESTS / "client" / f"test_{suite}.py" for suite in SUITES]
        command = [sys.executable, "-m", "pytest", "-q", "-n", "auto", *files]
        subprocess.run(command, env=os.environ | {"SOFTTPU_DUMP": dump}, check=True)
        for parser, contents in seeds(pathlib.Path(dump)):
            if len(contents) <= LARGEST:
                (folder / parser).mkdir(parents=True, exist_ok=True)
                (folder / parser / hashlib.sha1(contents).hexdigest()).write_bytes(contents)


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))

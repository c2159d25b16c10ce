import pytest
from test_command import command


def test_a_sound_environment_lists_its_devices():
    doctor = command("doctor")
    assert doctor.returncode == 0 and "8 x TPU v5 lite" in doctor.stdout, doctor.stdout


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("TPU_LIBRARY_PATH", None, "TPU_LIBRARY_PATH is not set"),
        ("JAX_PLATFORMS", "cpu", "export JAX_PLATFORMS=tpu,cpu"),
        ("JAX_PLATFORM_NAME", "cpu", "JAX_PLATFORM_NAME chooses another platform"),
        ("SOFTTPU_SLICE", "v5e-7", "nearest are v5e-8"),
        ("SOFTTPU_THREADS", "many", "SOFTTPU_THREADS is 'many'"),
        ("SOFTTPU_SLCIE", "v4-8", "The nearest is SOFTTPU_SLICE"),
    ],
)
def test_each_cause_is_named(name, value, said, monkeypatch):
    monkeypatch.delenv(name) if value is None else monkeypatch.setenv(name, value)
    doctor = command("doctor")
    assert doctor.returncode == 1 and said in doctor.stdout, doctor.stdout


def test_a_client_that_is_not_installed_is_named():
    assert "torch_xla is not installed" in command("doctor", "--client", "PyTorch").stdout

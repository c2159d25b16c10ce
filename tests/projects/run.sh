#!/bin/sh
# Runs the tests that other projects publish, unchanged, through `pytest --tpu` and with no network:
#   run.sh [flax] [optax] [equinox] [tokamax] [maxtext]
# SAMPLE=n runs a fixed one in n of them. EQUINOX_SOURCE names a checkout of Equinox at v0.13.8,
# whose release has no tests.
set -eu
cd "$(dirname "$0")/../.."
root=$PWD
home=$root/build/projects
bin=$home/venv/bin

install() {
  "$bin/python" -m pip --quiet --disable-pip-version-check install --root-user-action=ignore --no-compile "$@"
}

install_softtpu() {
  install --config-settings=wheel.cmake=false --editable '.[demo]' pytest==8.4.2 pytest-timeout pytest-xdist "$@"
}

offline() {
  unshare -rn sh -c 'ip link set lo up && exec env "$@"' - PYTHONPATH="$root/tests/conformance" "$@"
}

# suite NAME FOLDER PYTEST_ARGUMENT...
suite() (
  name=$1
  cd "$2"
  shift 2
  offline "$bin/python" -m pytest -q -n auto --tpu=v5e-8 --timeout=300 -p no:cacheprovider \
    -W ignore::pytest.PytestAssertRewriteWarning \
    -p expectations --expectations="$root/tests/projects/$name.toml" --sample="${SAMPLE:-1}" "$@"
)

site_packages() { "$bin/python" -c 'import site; print(site.getsitepackages()[0])'; }

test_flax() {
  install cloudpickle einops jaxtyping
  if [ ! -d "$home/flax-0.12.8" ]; then
    "$bin/python" -m pip --quiet download --no-deps --no-binary flax --dest "$home" flax==0.12.8
    tar -xf "$home/flax-0.12.8.tar.gz" -C "$home"
  fi
  # Those two import TensorFlow, and use no device.
  suite flax "$home/flax-0.12.8" tests --ignore=tests/io_test.py --ignore=tests/tensorboard_test.py
}

test_optax() {
  install scikit-learn
  suite optax "$(site_packages)/optax" -c /dev/null --rootdir=. .
}

test_equinox() {
  if [ -z "${EQUINOX_SOURCE:-}" ]; then
    echo "Skipped Equinox: set EQUINOX_SOURCE to a checkout at v0.13.8."
    return
  fi
  install equinox==0.13.8 beartype
  # Its random keys are fixed, and its tests that read the clock are left out.
  EQX_GETKEY_SEED=0 suite equinox "$EQUINOX_SOURCE" tests -k 'not test_speed_'
}

# MaxText needs Python 3.12. These are the packages that it imports; its own list has libtpu.
use_maxtext_environment() {
  bin=$home/maxtext/bin
  [ -d "$bin" ] || micromamba create -q -y -p "$home/maxtext" -c conda-forge python=3.12 pip
  install_softtpu maxtext==0.2.4 tokamax==0.0.12 aqtp chex datasets drjax flatbuffers grain hypothesis \
    jinja2 jsonlines ml-collections omegaconf pathwaysutils pillow sentencepiece sympy tiktoken \
    transformers xprof
}

test_tokamax() {
  use_maxtext_environment
  ops=$(site_packages)/tokamax/_src/ops
  # The files of its TPU kernels.
  suite tokamax "$(site_packages)/tokamax" -c /dev/null --rootdir=. "$ops"/*/pallas_mosaic_tpu*_test.py \
    "$ops"/experimental/tpu/splash_attention/*kernel*_test.py
}

test_maxtext() {
  use_maxtext_environment
  suite maxtext "$root" -c /dev/null --rootdir=. --noconftest -rP tests/projects/maxtext_test.py
}

[ -d "$home/venv" ] || "${PYTHON:-python3}" -m venv "$home/venv"
install_softtpu
status=0
# Each runs in a shell of its own, which stops at its first error.
for project in ${*:-flax optax equinox tokamax maxtext}; do
  "test_$project" &
  wait $! || status=1
done
exit $status

#!/bin/sh
# `run_under_jax.sh ROOT WHEEL` installs the aarch64 wheel beside aarch64's Python and jaxlib, and
# runs the demo and some client tests under qemu-user. Results must have the bits that x86-64 gives.
set -eu
cd "$(dirname "$0")/../.."
root=$1 wheel=$2 venv=$PWD/build/arm-venv
steps=${DEMO_STEPS:-6}

# Linux 6.7 and later let a namespace have its own table of emulators, so the system's is left alone.
if [ -z "${QEMU_LD_PREFIX:-}" ]; then
  rm -rf "$venv"
  qemu-aarch64-static -L "$root" "$root/usr/bin/python3" -m venv --without-pip "$venv"
  # shellcheck disable=SC2046
  .venv/bin/pip install --quiet --disable-pip-version-check --only-binary=:all: \
    $(seq -f '--platform=manylinux_2_%g_aarch64' 17 36) --platform=manylinux2014_aarch64 \
    --python-version="$(basename "$venv"/lib/python* | tr -d python)" \
    --target "$(echo "$venv"/lib/python*/site-packages)" "${wheel}[demo]" pytest pytest-timeout
  QEMU_LD_PREFIX=$root exec unshare --map-root-user --mount --net "$0" "$@"
fi
mount -t binfmt_misc binfmt_misc /proc/sys/fs/binfmt_misc
cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register

# The demo learns from Python's own manual, which differs between releases.
mkdir "$venv/text"
cp -r "$root"/usr/lib/python3.*/pydoc_data "$venv/text"
compare() {
  export PYTHONPATH=$venv/text
  .venv/bin/python -m softtpu run -- .venv/bin/python "$@" >"$venv/x86-64.txt"
  "$venv/bin/python" -m softtpu run -- "$venv/bin/python" "$@" >"$venv/aarch64.txt"
  cat "$venv/aarch64.txt"
  diff "$venv/x86-64.txt" "$venv/aarch64.txt"
}
"$venv/bin/python" -c 'import platform; assert platform.machine() == "aarch64"'
compare examples/train_transformer.py --steps "$steps"
compare tests/arm/digests.py
"$venv/bin/python" -m pytest -q -p no:cacheprovider tests/client/test_devices.py \
  tests/client/test_buffers.py tests/client/test_callbacks.py tests/client/test_chip_numerics.py

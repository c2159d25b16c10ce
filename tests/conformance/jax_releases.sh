#!/bin/sh
# `jax_releases.sh FILE RELEASE...` runs a test file under each release of JAX, or the `newest`. They
# need a newer Python: NEW_PYTHON if that is set, or else one from conda-forge.
set -eu
cd "$(dirname "$0")/../.."
home=$PWD/build/newest-jax
if [ -z "${NEW_PYTHON:-}" ]; then
  NEW_PYTHON=$home/python/bin/python
  if [ ! -x "$NEW_PYTHON" ] && ! micromamba create -q -y -p "$home/python" -c conda-forge python=3.13; then
    echo "Install micromamba, or set NEW_PYTHON to Python 3.12 or later." >&2
    exit 1
  fi
fi
"$NEW_PYTHON" -m venv "$home/venv"
file=$1
shift
status=0
for release; do
  [ "$release" = newest ] && pin= || pin="==$release"
  "$home/venv/bin/pip" install --quiet --disable-pip-version-check --no-compile --upgrade \
    "jax$pin" "jaxlib$pin" absl-py pytest pytest-timeout pytest-xdist
  "$home/venv/bin/pip" list --disable-pip-version-check --format=freeze | grep '^jax'
  HARNESS_SAMPLE=1 PYTHONPATH=python "$home/venv/bin/pytest" -q -n auto "$file" || status=1
done
exit $status

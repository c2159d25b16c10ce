#!/bin/sh
# Runs the demo from the given wheel in Debian's minimal root, with only Python added and no network.
set -eu
wheel=$(realpath "$1")
cd "$(dirname "$0")/../.."
if [ "$(id -u)" != 0 ]; then
  echo "Skipped the minimal Debian root, which only root can make."
  exit 0
fi
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
.ci/debian-root "$root" --variant=minbase --include=python3
release=$(chroot "$root" python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')
.venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile --only-binary=:all: \
  --python-version "$release" --target "$root/usr/local/lib/python$release/dist-packages" "${wheel}[demo]"
# shellcheck disable=SC2016
unshare -nm sh -c 'mount -t proc proc "$0/proc" && exec chroot "$0" env -i /usr/bin/python3 -m softtpu demo' \
  "$root" >"$root/output"
grep '^8 x TPU v5 lite' "$root/output"
grep '^loss: .* -> 1\.' "$root/output"

#!/usr/bin/env bash
# conf/with-env.sh run|learn|dev|bench PROGRAM ...
# Runs a program in .venv, after installing conf/locks/NAME.txt there if that is still to do.
# COFOLLOW_VENV names an environment of your own, which is then used as it is.
set -euo pipefail
root="$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")"
venv="${COFOLLOW_VENV:-$root/.venv}"
lock="$root/conf/locks/$1.txt"
installed="$venv/installed-$1.txt"
shift

fail() {
  echo "cofollow: $1" >&2
  exit 2
}

find_python() {
  for name in python3 python3.14 python3.13 python3.12 python3.11 python; do
    if "$name" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' 2>/dev/null; then
      echo "$name"
      return
    fi
  done
  fail "Install Python 3.11, 3.12, 3.13 or 3.14."
}

install() {
  cmp -s "$lock" "$installed" && return # another run did it while this one waited
  [[ "$(uname -sm)" != "Darwin x86_64" ]] ||
    fail "The locked numba has no build for Intel Macs. Use Linux, or COFOLLOW_VENV with numba 0.62."
  echo "Installing the locked packages into $venv. This happens once." >&2
  if [[ ! -x "$venv/bin/uv" ]]; then
    python="$(find_python)"
    "$python" -m venv "$venv" >&2 || fail "Python could not make $venv. On Debian, install python3-venv."
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$(grep -o '^uv==[0-9.]*' "$lock")" >&2 ||
      fail "pip could not install uv; its message is above."
  fi
  # uv is several times faster. pip knows the site's own index and certificates.
  "$venv/bin/uv" pip install --quiet --compile-bytecode --python "$venv/bin/python" -r "$lock" >&2 ||
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$lock" >&2 ||
    fail "The packages could not be installed; the message is above."
  # Where Python may not cache bytecode by itself, every worker would compile the package.
  "$venv/bin/python" -m compileall -q "$root/app" >&2 || true
  cp "$lock" "$installed"
}

if [[ -z "${COFOLLOW_VENV:-}" ]] && ! cmp -s "$lock" "$installed"; then
  # The lock only saves work, so go on where there is no flock, or NFS refuses it.
  ({ flock 9 2>/dev/null || true; } && install) 9<"$lock"
fi

export PATH="$venv/bin:$PATH" PYTHONPATH="$root/app${PYTHONPATH:+:$PYTHONPATH}"
exec "$@"

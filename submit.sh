#!/usr/bin/env bash
# ./submit.sh [spark-submit options] COMMAND ...      (./submit.sh --help lists the commands)
set -euo pipefail
root="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
export COFOLLOW_INSTALLER="$root/conf/with-env.sh"
export COFOLLOW_PROGRAM="$0" # for the commands that an error offers
export PYTHONSAFEPATH=1 # never import from the current folder, whose files may be anyone's
exec "$root/conf/with-env.sh" run python -m cofollow "$@"

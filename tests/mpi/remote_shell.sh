#!/bin/bash
# remote_shell.sh ADDRESS WORD...: what ssh is to mpirun, for the two hosts of the namespace fabric.
# Like ssh it passes on no variables. Each host has its own name and shared memory.
set -euo pipefail

fabric=$(dirname -- "$(readlink -f -- "$0")")/../../tools/fabric/fabric.sh
host=h${1##*.}
mkdir -p "$TMPDIR/$host"
exec "$fabric" on "$host" unshare --uts --ipc \
  env -i PATH="$PATH" HOME="$TMPDIR/$host" TMPDIR="$TMPDIR/$host" \
  sh -c "hostname $host && ${*:2}"

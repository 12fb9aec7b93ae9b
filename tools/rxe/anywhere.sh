#!/usr/bin/env bash
# anywhere.sh COMMAND...
#
# Runs COMMAND under devices.sh: on this host if it already has soft-RoCE and we may add devices,
# and otherwise in a guest.
set -euo pipefail

here=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)

# Of the RDMA drivers, rxe has the attribute `parent`.
if ((EUID == 0)) && compgen -G '/sys/class/infiniband/*/parent' >/dev/null; then
  echo "${0##*/}: using this host's soft-RoCE" >&2
  status=0
  "$here/devices.sh" "$@" || status=$?
  ((status == 125)) || exit "$status"
fi
echo "${0##*/}: booting a guest for soft-RoCE" >&2
exec "$here/guest.sh" "$here/devices.sh" "$@"

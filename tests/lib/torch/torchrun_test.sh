#!/usr/bin/env bash
# Usage: torchrun_test.sh TORCHRUN
set -euo pipefail

if ! command -v "$1" >/dev/null; then
  echo "skipped: there is no $1; install python3-torch"
  exit 77
fi
logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
# The launchers that find a port themselves also need the host's name to resolve.
port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')

# PyTorch 1.13 cannot read its own defaults for --redirects and --tee under Python 3.11.
METAROCE_PLANES=2 GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1 "$1" --nproc_per_node 3 \
  --master_addr 127.0.0.1 --master_port "$port" --monitor_interval 1 \
  --redirects 1 --tee 1 --log_dir "$logs" "$(dirname -- "$0")/train.py"

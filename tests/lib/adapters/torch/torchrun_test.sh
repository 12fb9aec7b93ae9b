#!/usr/bin/env bash
# Usage: torchrun_test.sh TORCHRUN
set -euo pipefail

if ! command -v "$1" >/dev/null; then
  echo "skipped: there is no $1; install python3-torch"
  exit 77
fi
logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT

# Runs a command with a port as its last argument. A socket that is bound but does not listen keeps
# the kernel from giving its port away, yet lets PyTorch listen there.
with_port='
import os, socket, sys
held = socket.socket()
held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
held.bind(("", 0))
held.set_inheritable(True)
os.execvp(sys.argv[1], [*sys.argv[1:], str(held.getsockname()[1])])'

export METAROCE_PLANES=2 GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1
# With what docs/collectives.md gives for the torchrun of Debian 12 and of Debian 13.
export USE_LIBUV=0 TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1
python3 -c "$with_port" "$1" --rdzv_backend c10d --rdzv_conf store_type=file \
  --rdzv_endpoint "$logs/launcher" --nproc_per_node 3 --monitor_interval 1 --redirects 1 --tee 1 \
  --log_dir "$logs" "$(dirname -- "$0")/train.py"

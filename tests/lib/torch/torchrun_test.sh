#!/usr/bin/env bash
# Usage: torchrun_test.sh TORCHRUN
set -euo pipefail

if ! command -v "$1" >/dev/null; then
  echo "skipped: there is no $1; install python3-torch"
  exit 77
fi
logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT

# The launchers that find a port themselves also need the host's name to resolve. A socket that is
# bound but does not listen keeps the kernel from giving its port away, yet lets PyTorch listen there.
with_port='
import os, socket, sys
held = socket.socket()
held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
held.bind(("", 0))
held.set_inheritable(True)
os.execvp(sys.argv[1], [sys.argv[1], f"--master_port={held.getsockname()[1]}", *sys.argv[2:]])'

export METAROCE_PLANES=2 GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1
# PyTorch 1.13 cannot read its own defaults for --redirects and --tee under Python 3.11.
python3 -c "$with_port" "$1" --nproc_per_node 3 --master_addr 127.0.0.1 --monitor_interval 1 \
  --redirects 1 --tee 1 --log_dir "$logs" "$(dirname -- "$0")/train.py"

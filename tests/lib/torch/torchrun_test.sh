#!/usr/bin/env bash
# Usage: torchrun_test.sh TORCHRUN
set -euo pipefail

if ! command -v "$1" >/dev/null; then
  echo "skipped: there is no $1; install python3-torch"
  exit 77
fi
logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT

export METAROCE_PLANES=2 GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1
# The launcher and the ranks meet in files. So no port is fought over, the host's name need not
# resolve, and Debian 13's PyTorch does not ask for the libuv that it was built without.
export TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1
# PyTorch 1.13 cannot read its own defaults for --redirects and --tee under Python 3.11.
"$1" --rdzv_backend c10d --rdzv_conf store_type=file --rdzv_endpoint "$logs/launcher" \
  --nproc_per_node 3 --monitor_interval 1 --redirects 1 --tee 1 --log_dir "$logs" \
  "$(dirname -- "$0")/train.py" "file://$logs/ranks"

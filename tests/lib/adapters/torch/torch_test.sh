#!/usr/bin/env bash
# Usage: torch_test.sh PYTHON [SCENARIO...]
#
# Tests the metaroce_torch that PYTHON imports. SCENARIOs are those of main.py, or torchrun.
set -euo pipefail

python=$1
shift
here=$(dirname -- "$0")
if ! command -v "$python" >/dev/null; then
  echo "skipped: there is no $python"
  exit 77
fi
if ! "$python" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("torch"))'; then
  echo "skipped: $python has no PyTorch"
  exit 77
fi
export METAROCE_PLANES=2 GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1

if [[ $* != torchrun ]]; then "$python" "$here/main.py" "$@"; fi
if (($# > 0)) && [[ $* != torchrun ]]; then exit; fi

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

# These ranks have a key.
export METAROCE_PSP_KEY_FILE=$logs/key
(umask 077 && printf 'version = 1\nkey = "%064d"\n' 1 >"$METAROCE_PSP_KEY_FILE")

# With what docs/collectives.md gives for the torchrun of Debian 12 and of Debian 13.
export USE_LIBUV=0 TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1
"$python" -c "$with_port" "$python" -m torch.distributed.run --rdzv_backend c10d \
  --rdzv_conf store_type=file --rdzv_endpoint "$logs/launcher" --nproc_per_node 2 \
  --monitor_interval 1 --redirects 1 --tee 1 --log_dir "$logs" "$here/under_torchrun.py"

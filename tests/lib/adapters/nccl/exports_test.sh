#!/bin/bash
# exports_test.sh NM PLUGIN: nothing of ours can clash with a symbol of NCCL or of the program.
set -euo pipefail

diff <(printf 'ncclNetPlugin_v%s\n' 8 10 11 12 | sort) \
  <("$1" -D --defined-only "$2" | awk '{ print $3 }' | sort)

#!/bin/bash
# exports_test.sh NM THEIRS OURS: in each symbol version up to RDMACM_1.5 that rdma-core's library
# has, we export exactly what it does. We export nothing outside those versions.
set -euo pipefail

nm=$1 theirs=$2 ours=$3
if [[ ! -e $theirs ]]; then
  echo "$theirs is missing; ./run test --all installs it if you have micromamba"
  exit 77
fi

exports() { "$nm" -D --defined-only "$1" | awk '$2 != "A" { print $3 }' | sort; }
served='@RDMACM_1\.[0-5]$'

expected=$(exports "$theirs" | grep "$served")
versions=$(grep -o "$served" <<<"$expected" | sort -u)
diff <(echo "$expected") <(exports "$ours" | grep -F "$versions")
diff /dev/null <(exports "$ours" | grep -v "$served")

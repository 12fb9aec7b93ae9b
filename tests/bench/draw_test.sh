#!/usr/bin/env bash
# Usage: draw_test.sh PYTHON METAROCE
set -euo pipefail

root=$(dirname -- "$(readlink -f -- "$0")")/../..
draw=("$1" -B "$root/bench/sim/draw.py")
# shellcheck source=tests/fabric/expect.sh
source "$root/tests/fabric/expect.sh"

expect 2 "--count takes 1 or more" "${draw[@]}" -m "$2" -n 0
expect 2 "there is no command $2.absent" "${draw[@]}" -m "$2.absent"
expect 1 "did not print the JSON" "${draw[@]}" -m true
expect 0 "|              baseline" "${draw[@]}" -m "$2" -n 1 -c baseline

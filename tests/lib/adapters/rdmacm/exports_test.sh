#!/bin/bash
# exports_test.sh NM INSTALLED OURS: we export exactly the installed library's RDMACM_1.0 to 1.3.
set -euo pipefail

exports() { "$1" -D --defined-only "$2" | awk '$2 != "A" { print $3 }' | sort; }

expected=$(exports "$1" "$2" | grep '@RDMACM_1\.[0-3]$')
diff <(echo "$expected") <(exports "$1" "$3")

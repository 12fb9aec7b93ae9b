# shellcheck shell=bash

# expect STATUS TEXT COMMAND...
expect() {
  local output status=0
  output=$("${@:3}" 2>&1) || status=$?
  [[ $status == "$1" && $output == *"$2"* ]] && return
  printf '%s\n' "${*:3}" "gave $status, where $1 and \"$2\" were expected:" "$output" >&2
  exit $((status == 77 ? 77 : 1))
}

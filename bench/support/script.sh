# shellcheck shell=bash
# For the scripts that measure on the namespace fabric. Each sets `script` to its own path first.

root=${script:?}
root=${root%/*/*}
# shellcheck disable=SC2034
fabric=$root/tools/fabric/fabric.sh
# shellcheck disable=SC2034
jq_median='def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;'

say() { echo "${script##*/}: $1" >&2; }

refuse() {
  say "$1"
  exit "${2:-2}"
}

# need_tools PROGRAM...
need_tools() {
  local tool
  for tool; do command -v "$tool" >/dev/null || refuse "$tool is missing; install: $*" 77; done
}

# await WHAT COMMAND...
await() {
  local end=$((SECONDS + 60))
  until "${@:2}"; do
    ((SECONDS < end)) || refuse "gave up waiting for $1" 1
    sleep 0.05
  done
}

# Sets `scratch` to a directory. At any exit it is removed, and the background jobs are ended.
make_scratch() {
  scratch=$(mktemp -d)
  trap end_jobs EXIT
}

end_jobs() {
  local pid
  for pid in $(jobs -pr); do kill "$pid" 2>/dev/null || true; done
  rm -rf "$scratch"
}

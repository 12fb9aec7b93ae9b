#!/bin/bash
# pair.sh SERVER CLIENT: two command lines, the second once the first listens. It needs a network
# namespace of its own.
set -euo pipefail

ip link set lo up
timeout 60 bash -c "$1" &
server=$!
until [[ $(ss --no-header --tcp --listening) ]]; do
  kill -0 "$server"
  sleep 0.05
done
timeout 60 bash -c "$2"
wait "$server"

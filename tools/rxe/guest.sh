#!/usr/bin/env bash
# guest.sh COMMAND...
#
# Runs COMMAND as root in a throwaway QEMU guest whose kernel has soft-RoCE, and exits with its
# status: 124 if time ran out, and 125 if the guest gave none. The guest is emulated and has no NIC.
# It sees this machine's files under an overlay in RAM, so what it writes is lost, and starts in the
# working directory with an empty environment. devices.sh makes rxe devices there.
#
#   RXE_CACHE     where the kernel is kept; build/rxe-guest by default
#   RXE_KERNEL    the package that it comes from, which is unpacked and never installed
#   RXE_TIMEOUT   in seconds; 1800 by default
set -euo pipefail

here=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)
PATH=$PATH:/usr/sbin:/sbin
# rdma_rxe asks for crc32_generic only once it runs.
modules=(virtio_pci 9pnet_virtio 9p overlay veth sch_netem sch_tbf crc32_generic rdma_rxe)

fail() {
  echo "${0##*/}: $*" >&2
  exit 125
}

default_kernel() {
  if grep -qsi ubuntu /etc/os-release; then echo linux-image-generic; else echo linux-image-amd64; fi
}

# Unpacks the kernel into $job/kernel. Ubuntu keeps its modules in packages of their own.
fetch_kernel() {
  local image name packages=()
  image=$(apt-cache depends "$package" | awk '/Depends: linux-image-[0-9]/ {print $2; exit}' || true)
  image=${image:-$package}
  for name in modules modules-extra; do
    if apt-cache show "${image/image/$name}" &>/dev/null; then packages+=("${image/image/$name}"); fi
  done
  echo "${0##*/}: fetching $image into $cache" >&2
  (cd "$job" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$image" "${packages[@]}") ||
    fail "cannot download $image; run apt-get update, or name another package in RXE_KERNEL"
  for name in "$job"/*.deb; do dpkg -x "$name" "$job/kernel"; done
  [[ -e $job/kernel/lib ]] || ln -s usr/lib "$job/kernel/lib"
}

# Keeps the kernel, and the modules that the guest needs with the order in which they load.
fill_cache() {
  local version file name
  fetch_kernel
  version=$(ls "$job/kernel/lib/modules")
  depmod -b "$job/kernel" "$version"
  mkdir -p "$cache/modules"
  cp "$job/kernel/boot/vmlinuz-$version" "$cache/vmlinuz"
  for name in "${modules[@]}"; do
    modprobe -d "$job/kernel" -S "$version" --show-depends "$name" 2>/dev/null ||
      [[ $name == crc32_generic ]] || fail "$package lacks the module $name; set RXE_KERNEL"
  done | awk '$1 == "insmod" && !seen[$2]++ {print $2}' | while read -r file; do
    name=$(basename "${file%.ko*}").ko
    if [[ $file == *.zst ]]; then zstd -dc "$file"; else xz -dcf "$file"; fi >"$cache/modules/$name"
    echo "$name"
  done >"$cache/modules/order"
  echo "${modules[*]}" >"$cache/wanted"
  rm -rf "$job/kernel" "$job"/*.deb
}

make_initrd() {
  mkdir -p "$job"/initrd/{bin,host,ram,root}
  cp "$(command -v busybox)" "$job/initrd/bin/busybox"
  cp -r "$cache/modules" "$job/initrd/"
  install -m 755 "$here/init.sh" "$job/initrd/init"
  (cd "$job/initrd" && find . | cpio --quiet -o -H newc) >"$job/initrd.cpio"
}

# The second serial port carries the command's output, apart from the kernel's. The pipe keeps the
# command from taking it for a terminal.
write_job() {
  mkdir "$job/share"
  cat >"$job/share/job" <<JOB
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root
ulimit -l unlimited
ip link set lo up
stty -F /dev/ttyS1 raw
(cd ${PWD@Q} && ${*@Q}) </dev/null 2>&1 | cat >/dev/ttyS1
echo \${PIPESTATUS[0]} >/run/job/status
stty -F /dev/ttyS1 raw # It waits until the output has drained.
busybox poweroff -f
JOB
}

boot() {
  timeout --foreground "${RXE_TIMEOUT:-1800}" qemu-system-x86_64 \
    -accel tcg -cpu max -smp 1 -m 1024 -nodefaults -nic none -display none -no-reboot \
    -kernel "$cache/vmlinuz" -initrd "$job/initrd.cpio" \
    -append 'console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests' \
    -serial "file:$job/console" -serial stdio \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    -virtfs "local,path=$job/share,mount_tag=job,security_model=none" </dev/null
}

(($# > 0)) || fail "usage: ${0##*/} COMMAND..."
[[ $(uname -m) == x86_64 ]] || fail "the guest runs this machine's programs, and must be x86-64"
for tool in qemu-system-x86_64 busybox cpio depmod xz ip; do
  command -v "$tool" >/dev/null ||
    fail "$tool is missing; install qemu-system-x86 busybox-static cpio kmod xz-utils iproute2"
done

package=${RXE_KERNEL:-$(default_kernel)}
cache=${RXE_CACHE:-$here/../../build/rxe-guest}/$package
job=$(mktemp -d "${TMPDIR:-/tmp}/rxe.XXXXXX")
trap 'rm -rf "$job"' EXIT

[[ $(cat "$cache/wanted" 2>/dev/null) == "${modules[*]}" ]] || fill_cache
make_initrd
write_job "$@"
status=0
boot || status=$?
[[ ! -s $job/share/status ]] || exit "$(<"$job/share/status")"
tail -n 30 "$job/console" >&2
((status != 124)) || exit 124
fail "the guest gave no status; the end of its console is above"

# shellcheck shell=bash disable=SC2154  # .ci/run sets `root`.
# The stages that build and test on other systems. Each has a root of its own, made by debootstrap
# in build-systems/ and kept for the next run, with a copy of the working tree in /src. They need
# root on this machine.

# The root of the stage that is running.
system=

# use_system NAME SUITE
use_system() {
  ((EUID == 0)) || fail "the stages on other systems need root"
  install_missing debootstrap rsync
  system=$root/build-systems/$1
  if [[ ! -d $system ]]; then
    rm -rf "$system.part"
    mkdir -p "$system.part"
    debootstrap --variant=minbase "$2" "$system.part" >/dev/null
    mv "$system.part" "$system"
  fi
  cp -L /etc/resolv.conf /etc/hosts "$system/etc"
  apt-config dump | { grep -E '^Acquire::(http|Check)' || true; } >"$system/etc/apt/apt.conf.d/host"
  echo force-unsafe-io >"$system/etc/dpkg/dpkg.cfg.d/unsafe-io"
  rsync --recursive --links --perms --times --delete --exclude=/.git --exclude=/build \
    --exclude='/build-*' "$root/" "$system/src"
}

# inside [VARIABLE=VALUE...] COMMAND...: unlike chroot, pivot_root leaves user namespaces allowed.
inside() {
  # shellcheck disable=SC2016
  unshare --mount --pid --kill-child sh -ec '
    mount --bind "$0" "$0"
    cd "$0"
    mount -t proc proc proc
    mount --rbind /dev dev
    mount --rbind /sys sys
    pivot_root . .
    umount --lazy .
    cd /src
    env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin METAROCE_WERROR=ON "$@"' \
    "$system" "$@"
}

# expect_left_out PART...: from the tests of the root's last release build. Outside CI=true tests
# may skip, and this keeps a part from going missing unseen.
expect_left_out() {
  diff <(printf '%s\n' "$@" | sort) <(cut -d ' ' -f 1 "$system/src/build/left-out.txt" | sort) ||
    fail "the parts that were left out (>) are not those expected (<)"
}

# All that CI does, but for ruff, which is the same program on every system.
stage_debian13() {
  use_system debian13 trixie
  install_conda_forge "$system" /src
  inside ./run demo
  local stage stages=()
  for stage in "${all_stages[@]}"; do [[ $stage == python ]] || stages+=("$stage"); done
  inside .ci/run "${stages[@]}"
}

# Stands in for Ubuntu, whose 26.04 has this Gloo, and whose 24.04 has no PyTorch. It has the newest
# DPDK too. The large parts are hidden from apt, and so must be left out though --all asks for them.
stage_testing() {
  use_system testing testing
  printf '%s\n' \
    'Package: fio python3-torch openmpi-bin tshark python3-matplotlib valgrind' \
    'Pin: version *' 'Pin-Priority: -1' >"$system/etc/apt/preferences.d/hidden"
  inside ./run demo
  inside ./run test --all
  expect_left_out benchmarks conda-forge fio matplotlib MPI PyTorch tshark
}

# use_conda NAME [PACKAGE...]: environment.yml on a system that has no compiler, for a user who has
# no privilege. It is solved for RHEL 8's C library, and so has that system's kernel headers.
use_conda() {
  have micromamba || fail "micromamba is missing"
  use_system "$1" bookworm
  chown -R nobody "$system/src"
  { cat environment.yml && printf '  - %s\n' "${@:2}"; } >"$system/environment.yml"
  if ! cmp -s "$system/environment.yml" "$system/opt/conda/environment.yml"; then
    rm -rf "$system"/{opt/conda,opt/conda.part,src/build}
    CONDA_OVERRIDE_GLIBC=2.28 micromamba create --quiet --yes --always-copy \
      --file "$system/environment.yml" --prefix "$system/opt/conda.part" --relocate-prefix /opt/conda
    cp "$system/environment.yml" "$system/opt/conda.part"
    mv "$system/opt/conda.part" "$system/opt/conda"
  fi
}

in_conda() {
  inside setpriv --reuid=nobody --regid=nogroup --clear-groups \
    env HOME=/nonexistent CONDA_PREFIX=/opt/conda PATH=/opt/conda/bin:/usr/bin "$@"
}

stage_conda() {
  use_conda conda gxx
  # As a cluster has them, and built for another rdma-core than the environment's.
  inside bash -ec 'source ./run; install_parts iproute2 perftest qperf'
  in_conda ./run demo
  in_conda ./run test
  expect_left_out benchmarks conda-forge DPDK fio Gloo matplotlib MPI PyTorch pyverbs \
    tcpdump tshark
  # The wheel has its own abseil, since conda may replace the environment's.
  # shellcheck disable=SC2016
  in_conda PYTHONPATH=/src/build/pip bash -ec 'rm -rf build/pip
    pip install --quiet --no-build-isolation --no-cache-dir --target build/pip .
    python examples/transfer.py
    python -m metaroce perf write_bw --local -n 50 --verify
    libraries=$(ldd build/pip/metaroce/_native*.so build/pip/metaroce.libs/metaroce | grep libabsl)
    ! grep -v metaroce.libs/abseil <<<"$libraries"'
}

# Without precompiled headers, which would hide a missing include.
stage_clang() {
  use_conda clang clangxx
  in_conda CXX=clang++ bash -ec 'source ./run
    choose_environment
    configure release -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON
    compile release
    check release'
  expect_left_out benchmarks conda-forge DPDK fio Gloo iproute2 matplotlib MPI perftest PyTorch \
    pyverbs qperf tcpdump tshark
}

stage_aarch64() {
  use_system aarch64 trixie
  inside dpkg --add-architecture arm64
  # shellcheck disable=SC2016
  inside CI=true bash -ec 'source ./run
    install_missing g++-aarch64-linux-gnu qemu-user cmake ninja-build pkg-config ccache python3 \
      libcli11-dev nlohmann-json3-dev \
      lib{absl,isal,ssl,tomlplusplus,ibverbs,rdmacm,pcap0.8,gtest,gmock}-dev:arm64
    configure aarch64
    compile aarch64
    check aarch64'
}

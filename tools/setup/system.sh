# shellcheck shell=bash
# Where ./run gets its compiler and libraries: from an active conda environment, or from apt.

build_packages=(g++ cmake ninja-build pkg-config libabsl-dev libisal-dev libssl-dev libcli11-dev
  nlohmann-json3-dev libtomlplusplus-dev libibverbs-dev librdmacm-dev libpcap-dev)
test_packages=(libgtest-dev libgmock-dev)

# The optional parts, by the names that CMake gives them when it leaves one out.
declare -A part_packages=(
  [benchmarks]="libbenchmark-dev iperf3 libfabric-bin ucx-utils valgrind"
  [ccache]=ccache
  [DPDK]=libdpdk-dev
  [fio]=fio
  [Gloo]=libgloo-dev
  [iproute2]="iproute2 nftables ethtool"
  [ipsec-mb]=libipsec-mb-dev
  [jq]=jq
  [matplotlib]=python3-matplotlib
  [MPI]="openmpi-bin libopenmpi-dev libfabric-bin python3-mpi4py ucx-utils"
  [perftest]=perftest
  [Prometheus]=python3-prometheus-client
  [pybind11]="pybind11-dev python3-dev python3-numpy"
  [Python]=python3
  [PyTorch]="python3-torch libgloo-dev"
  [pyverbs]=python3-pyverbs
  [qperf]=qperf
  [rdma-core-utils]="ibverbs-utils rdmacm-utils"
  [tcpdump]=tcpdump
  [tshark]=tshark
)
small_parts=(ccache Gloo iproute2 ipsec-mb jq perftest Prometheus pybind11 Python qperf rdma-core-utils
  tcpdump)
# Together these bring some 600 packages.
large_parts=(benchmarks DPDK fio matplotlib MPI PyTorch pyverbs tshark)

conda_route="conda-forge serves any Linux, without root. Make its environment, and run this again:
  conda env create --file environment.yml && conda activate metaroce"

# The conda environment that we build in, if any.
environment=
lists_are_fresh=

say() { echo "run: $*" >&2; }

fail() {
  say "$@"
  exit 1
}

have() { command -v "$1" >/dev/null; }

uses_apt() { [[ -z $environment ]] && have apt-get && have dpkg-query; }

# An environment without a compiler, such as conda's base, is not meant for us. Either way, what is
# in one must not mix with the system's, and CMake looks for libraries beside each entry of PATH.
choose_environment() {
  if [[ -n ${CONDA_PREFIX:-} ]] && compgen -G "$CONDA_PREFIX/bin/*[cg]++" >/dev/null; then
    environment=$CONDA_PREFIX
    [[ $environment != *' '* ]] ||
      fail "conda's compiler fails in a path with a space, so make the environment somewhere else"
    if [[ -n ${CXX:-} && $(command -v "${CXX%% -*}") != "$environment"/* ]]; then
      say "using the environment's compiler, and not CXX=$CXX"
      unset CXX
    fi
    return
  fi
  [[ -z ${CONDA_PREFIX:-} ]] ||
    say "using the system's packages, since the environment $CONDA_PREFIX has no C++ compiler"
  unset CONDA_PREFIX
  local entry entries kept=
  IFS=: read -ra entries <<<"$PATH"
  for entry in "${entries[@]}"; do
    [[ $entry == */bin && -d $entry/../conda-meta ]] || kept+=:$entry
  done
  PATH=${kept#:}
}

# cannot_build CAUSE
cannot_build() {
  if [[ -n $environment ]]; then
    fail "$1. Nothing is installed into an environment. To add what this one lacks, in the checkout:
  conda env update --prefix $environment --file environment.yml
If it is meant for other work, deactivate it and run this again."
  fi
  uses_apt || set -- "$1. By Debian's names, a build needs: ${build_packages[*]}"
  fail "$1"$'\n'"$conda_route"
}

is_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null | sort -u) == installed ]]
}

# Prints those of some packages that are not installed.
not_installed() {
  local package
  for package; do is_installed "$package" || echo "$package"; done
}

# A container's image comes without them.
has_lists() { [[ -n $(apt-cache madison bash) ]]; }

# Sets `offered` to those of some packages that apt has a version of, between spaces.
look_up() {
  offered=" $(LC_ALL=C apt-cache policy "$@" 2>/dev/null |
    awk -F '[ :]+' '/^[^ ]/ { name = $1 } /^  Candidate: [0-9]/ { printf "%s ", name }')"
}

# shellcheck disable=SC2068  # Each part's packages are words.
look_up_parts() { look_up ${part_packages[@]}; }

# Prints those of some packages that the last look_up did not find.
not_offered() {
  local package
  for package; do [[ $offered == *" ${package%:*} "* ]] || echo "$package"; done
}

# may_install WHAT: asks for the password, if that is needed.
may_install() {
  ((EUID != 0)) || return 0
  have sudo || return 1
  say "using sudo to install $1"
  sudo true
}

apt_as_root() {
  # A machine that has just started often holds the lock for its automatic upgrades.
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 "$@")
  if ((EUID != 0)); then command=(sudo "${command[@]}"); fi
  "${command[@]}" >&2
}

apt_install() {
  say "installing with apt-get: $*"
  apt_as_root install --yes --no-install-recommends "$@"
}

# One unreachable source fails the update, though the others may have all that we need.
update_lists() {
  [[ -n $lists_are_fresh ]] || apt_as_root update || say "could not update apt's lists"
  lists_are_fresh=yes
}

# install_missing PACKAGE...: those that we cannot do without.
install_missing() {
  uses_apt || return 0
  local missing absent
  mapfile -t missing < <(not_installed "$@")
  ((${#missing[@]} > 0)) || return 0
  may_install "${missing[*]}" ||
    cannot_build "packages are missing; as root, run: apt-get install ${missing[*]}"
  update_lists
  look_up "${missing[@]}"
  mapfile -t absent < <(not_offered "${missing[@]}")
  ((${#absent[@]} == 0)) || cannot_build "this system has no package ${absent[*]}"
  apt_install "${missing[@]}" ||
    cannot_build "could not install; as root, run: apt-get install ${missing[*]}"
}

# Prints the packages that optional parts lack, for those parts that this system has whole.
installable() {
  local part packages
  look_up_parts
  for part; do
    read -ra packages <<<"${part_packages[$part]}"
    mapfile -t packages < <(not_installed "${packages[@]}")
    if ((${#packages[@]} > 0)) && [[ -z $(not_offered "${packages[@]}") ]]; then
      printf '%s\n' "${packages[@]}"
    fi
  done | sort -u
}

# install_parts PART...: as far as this system and user can. CMake leaves out the rest.
install_parts() {
  uses_apt || return 0
  local part packages
  # shellcheck disable=SC2086
  [[ -n $(for part; do not_installed ${part_packages[$part]}; done) ]] || return 0
  if has_lists && [[ -z $(installable "$@") ]]; then return; fi
  may_install "optional packages, which we can do without" || return 0
  update_lists
  mapfile -t packages < <(installable "$@")
  ((${#packages[@]} > 0)) || return 0
  apt_install "${packages[@]}" || say "could not install those, so going on without them"
}

# install_for_build PACKAGE...: ccache comes at once, since adding it later would rebuild everything.
install_for_build() {
  install_missing "${build_packages[@]}" "$@"
  install_parts ccache
}

# install_for_tests [--all] PACKAGE...: with the small optional parts, and if asked the large ones.
install_for_tests() {
  local parts=("${small_parts[@]}")
  if [[ ${1:-} == --all || ${CI:-} == true ]]; then parts+=("${large_parts[@]}"); fi
  if [[ ${1:-} == --all ]]; then shift; fi
  install_missing "${build_packages[@]}" "${test_packages[@]}" "$@"
  install_parts "${parts[@]}"
}

# Prints how to get an optional part, or why there is no way. Needs look_up_parts.
remedy() {
  local packages absent
  read -ra packages <<<"${part_packages[$1]:-}"
  ((${#packages[@]} > 0)) || return 0
  if [[ -n $environment ]]; then
    echo "; see docs/install.md for what conda-forge has"
    return
  elif ! uses_apt; then
    echo "; Debian calls it ${packages[*]}"
    return
  fi
  mapfile -t packages < <(not_installed "${packages[@]}")
  mapfile -t absent < <(not_offered "${packages[@]}")
  # Without lists, apt offers nothing that is not installed.
  if ((${#absent[@]} > 0)) && has_lists; then
    echo "; this system has no package ${absent[*]}"
  elif ((${#packages[@]} > 0)); then
    echo "; ./run test --all installs ${packages[*]}"
  fi
}

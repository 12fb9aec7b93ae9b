# shellcheck shell=bash disable=SC2154  # ./run sets `root`.
# Current releases of programs that the tests run over the drop-ins, and of PyTorch. Only the wheel's
# test builds anything of ours with them, so they serve a build in any environment.

# The two MPIs exclude each other. Each package is held to a series, so that the same code gets the
# same verdict.
declare -A conda_forge_packages=(
  [openmpi]="rdma-core=65 ucx=1.22 libfabric=2.6 openmpi=5.0 mpi4py=4.1 python=3.12"
  [mpich]="rdma-core=65 ucx=1.22 libfabric=2.6 mpich=5.0"
  [python]="python=3.13 pytorch-cpu=2.14 numpy=2 pip pybind11=3 scikit-build-core=1"
)

# install_from_conda_forge NAME [SYSTEM CHECKOUT]: into build-conda/NAME, if this machine can. With
# more arguments, for the checkout at that path under another system's root.
install_from_conda_forge() {
  have micromamba || return 0
  local prefix=${3:-$root}/build-conda/$1 packages moved=()
  if (($# > 1)); then moved=(--always-copy --relocate-prefix "$prefix"); fi
  read -ra packages <<<"${conda_forge_packages[$1]}"
  # An environment holds its own path, so one that has moved is made again.
  [[ $(cat "${2:-}$prefix/complete" 2>/dev/null) != "$prefix ${packages[*]}" ]] || return 0
  say "installing with micromamba: ${packages[*]}"
  rm -rf "${2:-}$prefix"
  if micromamba create --quiet --yes --prefix "${2:-}$prefix" "${moved[@]}" \
    --override-channels --channel conda-forge "${packages[@]}" >&2; then
    echo "$prefix ${packages[*]}" >"${2:-}$prefix/complete"
  else
    say "could not install those, so going on without them"
    rm -rf "${2:-}$prefix"
  fi
}

# install_conda_forge [SYSTEM CHECKOUT]: every environment.
# shellcheck disable=SC2120
install_conda_forge() {
  local name
  for name in "${!conda_forge_packages[@]}"; do install_from_conda_forge "$name" "$@"; done
}

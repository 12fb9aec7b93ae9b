#!/usr/bin/env bash
# run_test.sh CASE: how ./run gets its packages. It meets the real apt, set up as a machine that has
# nothing installed, with a source of our own, and told only to print what it would install.
set -euo pipefail

checkout=$(readlink -f -- "$(dirname -- "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset CI CMAKE_CXX_COMPILER_LAUNCHER "${!METAROCE_@}"

fail() {
  printf '%s\n' "${output:-}" "FAILED: $1"
  exit 1
}

said() { grep -qE -- "$1" <<<"$output" || fail "nothing matches '$1'"; }
never_said() { if grep -E -- "$1" <<<"$output"; then fail "that matches '$1'"; fi; }

# offer_all_but PACKAGE...
offer_all_but() {
  if ! command -v apt-get >/dev/null; then
    echo "skipped: this system has no apt"
    exit 77
  fi
  unset CONDA_PREFIX
  mkdir -p source lists/partial cache dpkg/updates none bin
  touch dpkg/status
  local package
  # shellcheck disable=SC2016
  for package in $(bash -c 'source "$1"; echo bash "${build_packages[@]}" "${test_packages[@]}" \
    "${part_packages[@]}"' - "$checkout/run" | xargs -n 1 | sort -u); do
    [[ " $* " == *" $package "* ]] ||
      printf 'Package: %s\nVersion: 1\nArchitecture: all\nFilename: none\nSize: 1\n\n' "$package"
  done >source/Packages
  echo "deb [trusted=yes] copy:$work/source ./" >sources.list
  cat >apt.conf <<TEXT
Dir::Etc { SourceList "$work/sources.list"; SourceParts "$work/none"; Parts "$work/none";
           Main "$work/none/none"; Preferences "$work/none/none"; PreferencesParts "$work/none"; };
Dir::State { Lists "$work/lists"; status "$work/dpkg/status"; };
Dir::Cache "$work/cache";
APT { Get::Simulate true; Sandbox::User root; };
TEXT
  # Nothing here needs privilege.
  printf '#!/bin/sh\nexec "$@"\n' >bin/sudo
  # shellcheck disable=SC2016
  printf '#!/bin/sh\necho "micromamba $*"\nmkdir -p "$5"\n' >bin/micromamba
  chmod +x bin/{sudo,micromamba}
  export APT_CONFIG=$work/apt.conf DPKG_ADMINDIR=$work/dpkg PATH=$work/bin:$PATH
}

# make_environment [PROGRAM...] activates one that holds those.
make_environment() {
  mkdir -p environment/{bin,conda-meta}
  local program
  for program; do ln -s /bin/false "environment/bin/$program"; done
  export CONDA_PREFIX=$work/environment PATH=$work/environment/bin:$PATH
}

# attempt CODE: in a copy of ./run, so that the checkout's own build is left alone.
attempt() {
  mkdir -p tree
  find "$checkout" -mindepth 1 -maxdepth 1 ! -name 'build' ! -name 'build-*' ! -name .git \
    -exec cp -ru -t tree {} +
  status=0
  output=$(bash -c "source tree/run; choose_environment; $1" 2>&1) || status=$?
}

succeeds() {
  attempt "$1"
  ((status == 0)) || fail "it ended with $status"
}

fails() {
  attempt "$1"
  ((status != 0)) || fail "it succeeded"
}

case $1 in
  InstallsFewPackagesUnlessAskedForAll)
    offer_all_but
    succeeds 'install_for_tests; look_up_parts; remedy tshark'
    said '^Inst libabsl-dev '
    said '^Inst perftest '
    never_said '^Inst .*(torch|dpdk|mpi|tshark|matplotlib)'
    said 'test --all installs tshark$'
    # shellcheck disable=SC2016
    succeeds 'compile() { :; }; configure() { :; }; check() { echo "ctest ${*:2}"; }
              run_test -R Gloo --all'
    said '^Inst python3-torch '
    said '^ctest -R Gloo$'
    CI=true succeeds install_for_tests
    said '^Inst libdpdk-dev '
    ;;
  GetsCondaForgesProgramsOnceAndOnlyIfAskedForAll)
    offer_all_but
    stubs='compile() { :; }; configure() { :; }; check() { :; }'
    succeeds "$stubs; run_test; METAROCE_PRESET=tsan CI=true run_test"
    never_said micromamba
    CI=true succeeds "$stubs; run_test"
    said '^micromamba create .*build-conda/mpich .* mpich=[0-9]'
    succeeds "$stubs; run_test --all"
    never_said micromamba
    succeeds "$stubs; conda_forge_packages[mpich]=mpich=9; run_test --all"
    said '^micromamba create .* mpich=9$'
    never_said '^micromamba .*openmpi'
    ;;
  LeavesOutWhatTheSystemLacks)
    offer_all_but python3-torch openmpi-bin qperf
    CI=true succeeds 'install_for_tests; look_up_parts; remedy PyTorch'
    said '^Inst libdpdk-dev '
    said '^Inst libgloo-dev '
    never_said '^Inst libopenmpi-dev '
    said 'this system has no package python3-torch$'
    ;;
  NamesCondaWhereTheSystemCannotServe)
    offer_all_but libtomlplusplus-dev
    for command in demo test; do
      fails "main $command"
      said 'this system has no package libtomlplusplus-dev$'
      said 'conda env create --file environment.yml'
      never_said '^Inst '
    done
    ;;
  InstallsNothingInAnEnvironment)
    offer_all_but
    make_environment g++ cmake ninja pkg-config
    CI=true fails 'main test'
    said "conda env update --prefix $work/environment --file environment.yml"
    never_said 'apt|^Inst '
    ;;
  PassesOverAnEnvironmentWithoutACompiler)
    offer_all_but
    make_environment apt-cache
    succeeds install_for_tests
    said 'has no C\+\+ compiler'
    said '^Inst libabsl-dev '
    unset CONDA_PREFIX
    succeeds 'command -v apt-cache'
    never_said environment/bin
    ;;
  KeepsTheBuildOfAnEnvironmentThatIsNotActive)
    offer_all_but
    mkdir -p environment tree/build/bin
    echo "$work/environment:" >tree/build/toolchain
    fails 'main demo'
    said "made in the conda environment $work/environment, which is not active"
    never_said '^Inst '
    [[ -d tree/build/bin ]] || fail "the build is gone"
    ;;
  AnswersMistakesBeforeItInstallsOrBuilds)
    offer_all_but
    succeeds 'main demo --help && sh tree/run help'
    said '^Usage: '
    never_said '^Inst '
    fails 'main test Channel'
    said 'test -R Channel$'
    never_said '^Inst '
    ;;
  SaysWhatIsLeftOutAndFailsForItInCi)
    succeeds 'configure release -DMETAROCE_GLOO_LIBRARY=/absent
              check release -R "^LeftOut\.(Gloo|PyTorch)$"'
    said 'LeftOut.Gloo .*Skipped'
    (($(grep -c '^run: left out Gloo: found no libgloo' <<<"$output") == 1)) || fail "not one line"
    said '^run: left out PyTorch: it needs Gloo'
    CI=true fails 'check release -R "^LeftOut\.Gloo$"'
    said 'some tests did not run'
    ;;
  *) fail "there is no case $1" ;;
esac

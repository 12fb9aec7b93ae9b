#!/bin/bash
# wheel_test.sh ENVIRONMENT: pip installs the working tree, by a git URL, over a conda environment
# that has PyTorch. The tests of both Python packages then run on what it installed.
set -euo pipefail
conda=$(readlink -f -- "$1")
# shellcheck source=tests/package/common.sh
source "$(dirname -- "$0")/common.sh"

make_snapshot
# A venv, so that the environment stays as it was.
quietly "$conda/bin/python" -m venv --without-pip --system-site-packages venv
export CONDA_PREFIX=$conda PATH=$work/venv/bin:$conda/bin:$PATH PYTHONDONTWRITEBYTECODE=1
unset PYTHONPATH
quietly python -m pip install --no-build-isolation --no-index --no-cache-dir \
  "git+file://$work/metaroce.git"
rm -rf metaroce.git
packages=$(python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
expect_no_trace_of_the_checkout "$packages"

expect "^$packages/metaroce/" python -c 'import metaroce; print(metaroce.__file__)'
for file in metaroce/{py.typed,_native.pyi} metaroce_torch/py.typed; do
  [[ -f $packages/$file ]] || fail "there is no $file"
done
if ldd "$packages"/metaroce_torch/libmetaroce_torch.so | grep libgloo; then
  fail "metaroce_torch needs the system's Gloo"
fi

expect '"verified": *true' metaroce perf write_bw --local -n 50 --verify --json
expect metaroce0 metaroce run -- ibv_devices
expect ACTIVE metaroce run -- cat /sys/class/infiniband/metaroce0/ports/1/state
expect "$packages/metaroce.libs/librdmacm\.so\.1" metaroce run -- cat /proc/self/maps
expect '^SigIgn:.*[02468ace]...$' metaroce run -- cat /proc/self/status
# The package finds the providers' modules: this complaint is DPDK's own.
refuse 'no port' python -c 'import metaroce
metaroce.Endpoint(provider="dpdk", planes="net_absent=198.18.0.1/24",
                  dpdk_args="--no-pci --no-huge -m 128")'

for name in api buffers processes tensors; do
  expect '^OK$' python "$checkout/tests/lib/adapters/python/${name}_test.py"
done
quietly "$checkout/tests/lib/adapters/torch/torch_test.sh" python training
echo "passed: the wheel"

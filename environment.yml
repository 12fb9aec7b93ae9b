# The compiler and the libraries from conda-forge, for any Linux and without root:
#
#   conda env create --file environment.yml && conda activate metaroce
#
# mamba and micromamba take it too. conda-forge has no Gloo, DPDK, perftest, qperf or tshark.
name: metaroce
channels:
  - conda-forge
dependencies:
  - gxx
  - binutils
  - cmake
  - ninja
  - pkg-config
  - ccache
  - libabseil
  - isa-l
  - openssl
  - cli11
  - nlohmann_json
  - tomlplusplus
  - rdma-core
  - libpcap
  # For the Python package
  - python
  - pip
  - pybind11
  - scikit-build-core
  # For the tests
  - gtest
  - gmock
  - jq
  - numpy
  - prometheus_client

# pip installs no C++ libraries, and its users have not met ./run. So all that is missing is named
# at once, with the command that gets it.

# With the system's compiler, a conda environment supplies Python and nothing else. PyTorch brings an
# abseil there, which was built for another C++ library.
if(environment STREQUAL /usr)
  string(REPLACE : ";" directories "$ENV{PATH}")
  cmake_path(GET Python_EXECUTABLE PARENT_PATH python_bin)
  foreach(directory IN LISTS directories python_bin)
    cmake_path(GET directory PARENT_PATH prefix)
    if(EXISTS "${prefix}/conda-meta")
      list(APPEND CMAKE_IGNORE_PREFIX_PATH ${prefix})
    endif()
  endforeach()
endif()

set(missing)
foreach(package absl CLI11 nlohmann_json tomlplusplus PkgConfig)
  find_package(${package} QUIET)
  if(NOT ${package}_FOUND)
    list(APPEND missing ${package})
  endif()
endforeach()
if(PkgConfig_FOUND)
  foreach(module libisal libcrypto libibverbs librdmacm libpcap)
    metaroce_find_module(wanted_${module} ${module})
    if(NOT wanted_${module}_FOUND)
      list(APPEND missing ${module})
    endif()
  endforeach()
endif()
if(missing)
  list(JOIN missing ", " missing)
  message(FATAL_ERROR "Building metaroce with ${CMAKE_CXX_COMPILER} needs ${missing}.
On Debian or Ubuntu:
  sudo apt-get install g++ pkg-config libabsl-dev libisal-dev libssl-dev libcli11-dev nlohmann-json3-dev libtomlplusplus-dev libibverbs-dev librdmacm-dev libpcap-dev libgloo-dev
Or in an active conda environment:
  conda install -c conda-forge gxx pkg-config libabseil isa-l openssl cli11 nlohmann_json tomlplusplus rdma-core libpcap")
endif()

# One Debian package for each component, so that metaroce itself needs no DPDK, Gloo or Python.
# dpkg-shlibdeps finds the libraries that each links; only other needs are named here.

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
# The field is required. Whoever hands the packages on should put their own name there.
if(NOT CPACK_PACKAGE_CONTACT)
  set(CPACK_PACKAGE_CONTACT "none (local build)")
endif()

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_ENABLE_COMPONENT_DEPENDS ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR}/lib)

# CPack's own list of shared libraries would offer the drop-ins as libibverbs and librdmacm.
function(metaroce_shlibs component name)
  set(shlibs ${generated}/deb/${name}/shlibs)
  file(WRITE ${shlibs} "")
  foreach(library ${name} ${ARGN})
    file(APPEND ${shlibs} "lib${library} ${abi_version} ${name} (>= ${PROJECT_VERSION})\n")
  endforeach()
  set(CPACK_DEBIAN_${component}_PACKAGE_CONTROL_EXTRA ${shlibs} PARENT_SCOPE)
endfunction()

set(CPACK_DEBIAN_CORE_PACKAGE_NAME metaroce)
set(CPACK_DEBIAN_CORE_DESCRIPTION
    "The command, the libraries and their headers, the verbs drop-ins and the NCCL plugin.")
# The headers include abseil's, `metaroce check` loads libpcap, and a key loads the last two.
set(CPACK_DEBIAN_CORE_PACKAGE_DEPENDS "libabsl-dev, libpcap0.8, libssl3")
set(CPACK_DEBIAN_CORE_PACKAGE_RECOMMENDS libipsec-mb-dev)
set(CPACK_DEBIAN_CORE_PACKAGE_SUGGESTS
    "metaroce-dpdk, metaroce-gloo, metaroce-torch, python3-metaroce, ibverbs-providers, \
python3-matplotlib, tshark")
metaroce_shlibs(CORE metaroce metaroce-scenarios)

set(CPACK_DEBIAN_DPDK_DESCRIPTION "The provider dpdk.")
# DPDK loads its drivers as plugins, and cannot make a pool without one.
set(CPACK_DEBIAN_DPDK_PACKAGE_DEPENDS librte-meta-mempool)
set(CPACK_DEBIAN_DPDK_PACKAGE_RECOMMENDS "librte-meta-allpmds, dpdk")

set(CPACK_DEBIAN_GLOO_DESCRIPTION "The transport for Gloo, and collectives for metaroce validate.")
set(CPACK_DEBIAN_GLOO_PACKAGE_DEPENDS libgloo-dev)
metaroce_shlibs(GLOO metaroce-gloo)

set(CPACK_DEBIAN_TORCH_DESCRIPTION "The Python package metaroce_torch, a backend for PyTorch.")
set(CPACK_DEBIAN_TORCH_PACKAGE_DEPENDS python3-torch)

set(CPACK_DEBIAN_PYTHON_PACKAGE_NAME python3-metaroce)
set(CPACK_DEBIAN_PYTHON_DESCRIPTION "The Python package metaroce, which moves tensors.")
if(TARGET metaroce_python)
  # The module suits one release of Python.
  get_target_property(release metaroce_python PYTHON_RELEASE)
  set(CPACK_DEBIAN_PYTHON_PACKAGE_DEPENDS "python3 (>= ${release}~), python3 (<< ${release}.999)")
endif()

foreach(component DPDK GLOO PYTHON TORCH)
  set(CPACK_COMPONENT_${component}_DEPENDS core)
endforeach()

include(CPack)

# What a wheel holds: the two Python packages, and beside them one directory with the command, its
# drop-ins and the providers' modules. Paths are from site-packages.

if(NOT SKBUILD_PROJECT_VERSION VERSION_EQUAL PROJECT_VERSION)
  message(FATAL_ERROR "pyproject.toml and CMakeLists.txt differ in the version")
endif()
if(NOT TARGET metaroce_python)
  message(FATAL_ERROR "The wheel needs pybind11, and Python's headers, as in Debian's python3-dev")
endif()

metaroce_install_python(.)
install(FILES lib/adapters/python/metaroce/_command.py DESTINATION metaroce)
metaroce_install(core metaroce.libs metaroce_cli ${private_targets} ${dpdk_targets} metaroce_collectives)

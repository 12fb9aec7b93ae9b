# What a wheel holds: the two Python packages, and beside them one directory with the command, its
# drop-ins and the providers' modules. Paths are from site-packages.

if(NOT SKBUILD_PROJECT_VERSION VERSION_EQUAL PROJECT_VERSION)
  message(FATAL_ERROR "pyproject.toml and CMakeLists.txt differ in the version")
endif()
if(NOT TARGET metaroce_python)
  message(FATAL_ERROR "The wheel needs pybind11, and Python's headers, as in Debian's python3-dev")
endif()

metaroce_install_python(.)
install(FILES lib/adapters/python/metaroce/__main__.py DESTINATION metaroce)
set(programs metaroce_cli ${private_targets} ${dpdk_targets} metaroce_collectives)
metaroce_install(core metaroce.libs ${programs})

# conda does not know what a wheel links. Installing PyTorch may replace its abseil, whose soname
# changes with each release, so the wheel keeps a copy.
if(EXISTS ${environment}/conda-meta)
  file(GLOB abseil ${environment}/lib/libabsl_*.so.*)
  install(FILES ${abseil} DESTINATION metaroce.libs/abseil)
  foreach(target IN LISTS programs ITEMS metaroce_python metaroce_torch)
    if(TARGET ${target})
      set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $ORIGIN/../metaroce.libs/abseil)
    endif()
  endforeach()
endif()

# What we ask of the compiler, and where we look for libraries. A project that includes us decides
# both for itself.

set(oldest_GNU 12)
set(oldest_Clang 14)
set(oldest ${oldest_${CMAKE_CXX_COMPILER_ID}})
if(oldest AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS oldest)
  message(FATAL_ERROR "metaroce needs GCC ${oldest_GNU} or Clang ${oldest_Clang} at least, and "
                      "${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}")
endif()

# A conda environment's compiler brings its own C library, which the system's headers and libraries
# do not suit. So with that compiler, only what is in the environment is found.
cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH compiler_bin)
cmake_path(GET compiler_bin PARENT_PATH environment)
if(EXISTS ${environment}/conda-meta)
  list(APPEND CMAKE_PREFIX_PATH ${environment})
  list(APPEND CMAKE_IGNORE_PREFIX_PATH / /usr /usr/local)
  unset(ENV{PKG_CONFIG_PATH})
  set(ENV{PKG_CONFIG_LIBDIR} ${environment}/lib/pkgconfig:${environment}/share/pkgconfig)
else()
  set(environment /usr)
endif()

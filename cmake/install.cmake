# The shared libraries, and what `cmake --install` puts where. Each component becomes a package.

include(CMakePackageConfigHelpers)

set(METAROCE_INSTALL_PYTHONDIR lib/python3/dist-packages
    CACHE STRING "Where the Python packages go, under the prefix")

# No loader searches this, so the drop-ins hide the system's libraries only when asked to.
set(private_dir ${CMAKE_INSTALL_LIBDIR}/metaroce)
set(cmake_dir ${CMAKE_INSTALL_LIBDIR}/cmake/metaroce)
set(data_dir ${CMAKE_INSTALL_DATADIR}/metaroce)
# CMAKE_INSTALL_DOCDIR bears the name of a project that includes us.
set(doc_dir ${CMAKE_INSTALL_DATAROOTDIR}/doc/metaroce)
if(PROJECT_IS_TOP_LEVEL)
  set(doc_dir ${CMAKE_INSTALL_DOCDIR})
endif()
set(generated ${PROJECT_BINARY_DIR}/install)
# Before 1.0, each minor release may break the ABI.
set(abi_version ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# metaroce_library(NAME COMPONENT name TARGET name DESCRIPTION text LAYERS target... HEADERS file...
#                  REQUIRES package... [CFLAGS flag] [LIBS file])
#
# Links libNAME.so from the layers' objects, as the target NAME_shared. Installs it with its headers,
# as metaroce::TARGET for CMake and as NAME for pkg-config, which the last three are for.
function(metaroce_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "COMPONENT;TARGET;DESCRIPTION;CFLAGS;LIBS"
                        "LAYERS;HEADERS;REQUIRES")
  string(REPLACE - _ target ${name}_shared)
  list(TRANSFORM arg_LAYERS REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
  add_library(${target} SHARED ${objects})
  add_dependencies(${target} ${arg_LAYERS})
  add_dependencies(metaroce_installed ${target})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} EXPORT_NAME ${arg_TARGET} VERSION ${PROJECT_VERSION} SOVERSION ${abi_version}
    LINKER_LANGUAGE CXX LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  target_compile_features(${target} INTERFACE cxx_std_20)
  # dlclose() must not take the code from under a device's thread.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:--as-needed)
  if(NOT METAROCE_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
  metaroce_export_api(${target} ${arg_HEADERS})

  set(component COMPONENT ${arg_COMPONENT})
  install(TARGETS ${target} EXPORT ${name}-targets
          LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} ${component}
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${name}-targets NAMESPACE metaroce:: DESTINATION ${cmake_dir} ${component})
  install(FILES ${arg_HEADERS} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/metaroce ${component})

  file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  list(JOIN arg_REQUIRES ", " requires)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/library.pc.in ${generated}/${name}.pc @ONLY)
  install(FILES ${generated}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig ${component})
endfunction()

set(gloo_header ${PROJECT_SOURCE_DIR}/include/metaroce/gloo.h)
set(scenario_header ${PROJECT_SOURCE_DIR}/include/metaroce/scenario.h)
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/metaroce/*.h)
list(REMOVE_ITEM headers ${gloo_header} ${scenario_header})

get_target_property(public_layers metaroce INTERFACE_LINK_LIBRARIES)
list(FILTER public_layers INCLUDE REGEX LINK_ONLY)
list(TRANSFORM public_layers REPLACE ".*:(.+)>" "\\1")

metaroce_library(metaroce COMPONENT core TARGET metaroce DESCRIPTION "${PROJECT_DESCRIPTION}"
  LAYERS ${public_layers} HEADERS ${headers} REQUIRES absl_status absl_statusor absl_strings)
target_link_libraries(metaroce_shared PUBLIC absl::status absl::statusor absl::strings
                      PRIVATE metaroce)

if(TARGET metaroce_scenarios)
  metaroce_library(metaroce-scenarios COMPONENT core TARGET scenarios
    DESCRIPTION "The scenario runner of metaroce sim"
    LAYERS metaroce_scenarios metaroce_scenarios_text HEADERS ${scenario_header}
    REQUIRES "metaroce = ${PROJECT_VERSION}")
  find_package(tomlplusplus REQUIRED)
  target_link_libraries(metaroce_scenarios_shared PUBLIC metaroce_shared
                        PRIVATE metaroce_command absl::str_format tomlplusplus::tomlplusplus)
  set_property(TARGET metaroce_scenarios_shared APPEND PROPERTY INSTALL_RPATH $ORIGIN)
endif()

configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/metaroce-config.cmake.in
  ${generated}/metaroce-config.cmake INSTALL_DESTINATION ${cmake_dir} NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(${generated}/metaroce-config-version.cmake
                                 COMPATIBILITY SameMinorVersion)
install(FILES ${generated}/metaroce-config.cmake ${generated}/metaroce-config-version.cmake
        DESTINATION ${cmake_dir} COMPONENT core)

metaroce_install(core ${CMAKE_INSTALL_BINDIR} metaroce_cli)
install(DIRECTORY DESTINATION ${private_dir} COMPONENT core)
metaroce_install(core ${private_dir} ${private_targets})
# NCCL opens it by name. A path that led to the private directory would bring the drop-ins too.
metaroce_install(core ${CMAKE_INSTALL_LIBDIR} metaroce_nccl)

install(FILES README.md CHANGELOG.md CONTRIBUTING.md DESTINATION ${doc_dir} COMPONENT core)
install(DIRECTORY docs examples DESTINATION ${doc_dir} COMPONENT core
        PATTERN CMakeLists.txt EXCLUDE)
install(DIRECTORY bench/sim/scenarios DESTINATION ${data_dir} COMPONENT core)
install(FILES tools/wireshark/metaroce.lua DESTINATION ${data_dir}/wireshark COMPONENT core)

metaroce_install(dpdk ${private_dir} ${dpdk_targets})

if(TARGET metaroce_gloo)
  set(gloo_flags)
  if(NOT METAROCE_GLOO_INCLUDE_DIR IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    set(gloo_flags CFLAGS -I${METAROCE_GLOO_INCLUDE_DIR})
  endif()
  metaroce_library(metaroce-gloo COMPONENT gloo TARGET gloo DESCRIPTION "Gloo over MetaRoCE"
    LAYERS metaroce_gloo HEADERS ${gloo_header}
    REQUIRES "metaroce = ${PROJECT_VERSION}" ${gloo_flags} LIBS ${METAROCE_GLOO_LIBRARY})
  target_link_libraries(metaroce_gloo_shared PUBLIC metaroce_shared ${METAROCE_GLOO_LIBRARY}
                        PRIVATE metaroce_base Threads::Threads)
  target_include_directories(metaroce_gloo_shared SYSTEM INTERFACE ${METAROCE_GLOO_INCLUDE_DIR})
  set_property(TARGET metaroce_gloo_shared APPEND PROPERTY INSTALL_RPATH $ORIGIN)
  metaroce_install(gloo ${private_dir} metaroce_collectives)
endif()

metaroce_install_python(${METAROCE_INSTALL_PYTHONDIR})
# A library looks for provider modules in metaroce/ beside itself.
cmake_path(ABSOLUTE_PATH METAROCE_INSTALL_PYTHONDIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX}
           OUTPUT_VARIABLE python_dir)
file(RELATIVE_PATH to_modules ${python_dir}/package ${CMAKE_INSTALL_FULL_LIBDIR}/metaroce)
file(CREATE_LINK ${to_modules} ${generated}/metaroce SYMBOLIC)
set(components python torch)
set(packages metaroce metaroce_torch)
foreach(component package IN ZIP_LISTS components packages)
  if(TARGET metaroce_${component})
    install(FILES ${generated}/metaroce DESTINATION ${METAROCE_INSTALL_PYTHONDIR}/${package}
            COMPONENT ${component})
  endif()
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  include(${CMAKE_CURRENT_LIST_DIR}/deb.cmake)
endif()

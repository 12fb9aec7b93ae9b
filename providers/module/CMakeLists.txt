metaroce_layer(module SOURCES loader.cc verbs_nic.cc USES metaroce_headers
               PRIVATE metaroce_base ${CMAKE_DL_LIBS})
target_compile_definitions(metaroce_module PUBLIC METAROCE_RELEASE="${PROJECT_VERSION}")
file(RELATIVE_PATH from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/metaroce)
if(building_wheel)
  # It is the same from the command and from both Python packages.
  set(from_bin ../metaroce.libs)
endif()
target_compile_definitions(metaroce_module PRIVATE METAROCE_PRIVATE_FROM_BIN="${from_bin}")

# metaroce_provider_module(NAME SOURCES file... USES target...)
#
# Builds lib/metaroce/libmetaroce-NAME.so, as the target metaroce_NAME_module.
function(metaroce_provider_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  set(target metaroce_${name}_module)
  add_library(${target} MODULE ${arg_SOURCES})
  metaroce_compile_as(${target} optimised)
  target_link_libraries(${target} PRIVATE metaroce_module ${arg_USES})
  metaroce_export_only(${target} metaroce_provider_module)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME metaroce-${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/metaroce)
endfunction()

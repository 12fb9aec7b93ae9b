metaroce_layer(module USES metaroce_headers)
target_compile_definitions(metaroce_module INTERFACE METAROCE_RELEASE="${PROJECT_VERSION}")

# metaroce_provider_module(NAME SOURCES file... USES target...)
#
# Builds lib/metaroce/libmetaroce-NAME.so, as the target metaroce_NAME_module.
function(metaroce_provider_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  set(target metaroce_${name}_module)
  set(version_script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  add_library(${target} MODULE ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE metaroce_module ${arg_USES})
  target_link_options(${target} PRIVATE LINKER:--version-script=${version_script})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME metaroce-${name} LINK_DEPENDS ${version_script}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/metaroce)
endfunction()

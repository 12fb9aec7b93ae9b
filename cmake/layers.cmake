# metaroce_layer(NAME [SOURCES file...] [USES target...] [PRIVATE target...])
#
# Makes the current directory the library metaroce_NAME. Code includes a header by its path from
# the repository root, but the root is on no include path. Each layer exports a tree that links to
# its own directory alone, so an include against the direction of USES does not compile.
function(metaroce_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;PRIVATE")
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(tree ${PROJECT_BINARY_DIR}/layers/${name})
  get_filename_component(parent ${tree}/${path} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${tree}/${path} SYMBOLIC)

  if(arg_SOURCES)
    add_library(metaroce_${name} STATIC ${arg_SOURCES})
    target_link_libraries(metaroce_${name} PRIVATE ${arg_PRIVATE})
    set(scope PUBLIC)
  else()
    add_library(metaroce_${name} INTERFACE)
    set(scope INTERFACE)
  endif()
  target_include_directories(metaroce_${name} ${scope} ${tree})
  target_link_libraries(metaroce_${name} ${scope} ${arg_USES})
endfunction()

# metaroce_layer(NAME [SOURCES file...] [AS kind] [TEXT file...] [USES target...]
#                [PRIVATE target...])
#
# Makes the current directory the library metaroce_NAME. Code includes a header by its path from
# the repository root, but the root is on no include path. Each layer exports a tree that links to
# its own directory alone, so an include against the direction of USES does not compile.
#
# SOURCES are compiled as a kind of metaroce_compile_as(), `optimised` by default, or `apart` if the
# layer has flags of its own. TEXT are further sources, of the kind `text`.
function(metaroce_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" AS "SOURCES;TEXT;USES;PRIVATE")
  set(target metaroce_${name})
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(tree ${PROJECT_BINARY_DIR}/layers/${name})
  get_filename_component(parent ${tree}/${path} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${tree}/${path} SYMBOLIC)

  if(arg_SOURCES)
    add_library(${target} STATIC ${arg_SOURCES})
    target_link_libraries(${target} PRIVATE ${arg_PRIVATE})
    if(NOT arg_AS)
      metaroce_compile_as(${target} optimised)
    elseif(NOT arg_AS STREQUAL apart)
      metaroce_compile_as(${target} ${arg_AS})
    endif()
    set(scope PUBLIC)
  else()
    add_library(${target} INTERFACE)
    set(scope INTERFACE)
  endif()
  target_include_directories(${target} ${scope} ${tree})
  target_link_libraries(${target} ${scope} ${arg_USES})

  if(arg_TEXT)
    add_library(${target}_text OBJECT ${arg_TEXT})
    metaroce_compile_as(${target}_text text)
    target_include_directories(${target}_text PRIVATE ${tree})
    target_link_libraries(${target}_text PRIVATE ${arg_USES} ${arg_PRIVATE})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_text>)
  endif()
endfunction()

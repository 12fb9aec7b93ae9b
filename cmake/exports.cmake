# metaroce_export_only(TARGET PATTERN...)
#
# Hides every symbol of a shared library or module but those that match a pattern.
function(metaroce_export_only target)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  list(JOIN ARGN ";\n    " patterns)
  file(CONFIGURE OUTPUT ${script} CONTENT "{\n  global:\n    @patterns@;\n  local: *;\n};\n" @ONLY)
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

# metaroce_export_api(TARGET HEADER...)
#
# Exports the classes and functions that the headers declare in the namespace metaroce, or in its
# `scenario` or `transfer`, which the layers use too. The formatter starts just those declarations
# in the first column. The patterns are of mangled names, where a name follows its length and so
# cannot match a longer one.
function(metaroce_export_api target)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(name "[A-Z][A-Za-z0-9]*")
  set(patterns)
  foreach(header IN LISTS ARGN)
    file(READ ${header} text)
    set(scope 8metaroce)
    if(text MATCHES "\nnamespace metaroce::(scenario|transfer) {")
      string(LENGTH ${CMAKE_MATCH_1} length)
      set(scope 8metaroce${length}${CMAKE_MATCH_1})
    endif()
    string(REGEX MATCHALL "\n(class|struct) ${name}" types "${text}")
    string(REGEX MATCHALL "\n([^\n /#][^\n(;=]* )?${name}\\(" functions "${text}")
    foreach(declaration IN LISTS types functions)
      string(REGEX MATCH "(${name})\\(?$" declaration "${declaration}")
      string(LENGTH ${CMAKE_MATCH_1} length)
      set(mangled ${scope}${length}${CMAKE_MATCH_1})
      list(APPEND patterns "_ZN${mangled}*" "_ZN[KRO]${mangled}*" "_ZT[ISV]N${mangled}E")
    endforeach()
  endforeach()
  list(REMOVE_DUPLICATES patterns)
  metaroce_export_only(${target} ${patterns})
endfunction()

# metaroce_mirror_exports(LIBRARY VERSION_SCRIPT STUBS)
#
# Writes a version script with exactly the symbols and versions of LIBRARY, and a source with a weak
# definition of each that fails with EOPNOTSUPP. Those that we do not replace are the private
# symbols that libmlx5 and its like bind when they load, the ABI of libibverbs 1.0, and whatever a
# later release has added.
function(metaroce_mirror_exports library version_script stubs)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${library})
  execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only ${library}
                  OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[A-Za-z] [A-Za-z0-9_]+@@?IBVERBS_[A-Z0-9_.]+" symbols "${listing}")
  if(NOT symbols)
    message(FATAL_ERROR "${CMAKE_NM} shows no versioned symbols in ${library}")
  endif()

  set(gives_pointer "^ibv_(alloc|create|import|open|reg)_|^ibv_get_device_(list|name|guid)$")
  string(APPEND gives_pointer "|^verbs_open_device$|alloc_context$")
  set(source "#include <cerrno>\n\n// NOLINTBEGIN(readability-identifier-naming)\nextern \"C\" {\n")
  set(versions "")
  foreach(symbol IN LISTS symbols)
    string(REGEX MATCH "^(.) ([^@]+)(@+)(.+)$" unused "${symbol}")
    set(kind ${CMAKE_MATCH_1})
    set(name ${CMAKE_MATCH_2})
    set(separator ${CMAKE_MATCH_3})
    set(version ${CMAKE_MATCH_4})
    list(APPEND versions ${version})

    set(defined ${name})
    if(separator STREQUAL "@@")
      string(APPEND names_${version} "  ${name};\n")
    else()
      string(MAKE_C_IDENTIFIER ${name}_${version} defined)
      string(APPEND source "__asm__(\".symver ${defined}, ${name}@${version}\");\n")
    endif()

    string(APPEND source "[[gnu::weak]] ")
    if(kind MATCHES "[BDR]")
      string(APPEND source "bool ${defined} = false;\n")
    elseif(name MATCHES "${gives_pointer}")
      string(APPEND source "void* ${defined}() { errno = EOPNOTSUPP; return nullptr; }\n")
    elseif(name MATCHES "^verbs_register_driver")
      # It runs before main(), which expects errno to be 0.
      string(APPEND source "void ${defined}() {}\n")
    else()
      string(APPEND source "int ${defined}() { return errno = EOPNOTSUPP; }\n")
    endif()
  endforeach()
  string(APPEND source "}\n")

  # The wildcard goes in the last version, since in any other it would hide the old ABI's symbols.
  list(REMOVE_DUPLICATES versions)
  list(SORT versions COMPARE NATURAL)
  list(GET versions -1 last)
  string(APPEND names_${last} "local:\n  *;\n")
  set(script "")
  foreach(version IN LISTS versions)
    string(APPEND script "${version} {\nglobal:\n${names_${version}}};\n")
  endforeach()

  file(CONFIGURE OUTPUT ${version_script} CONTENT "@script@" @ONLY)
  string(APPEND source "// NOLINTEND(readability-identifier-naming)\n")
  file(CONFIGURE OUTPUT ${stubs} CONTENT "@source@" @ONLY)
endfunction()

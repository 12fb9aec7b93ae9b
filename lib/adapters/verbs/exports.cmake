# metaroce_write_exports(VERSION_SCRIPT STUBS)
#
# Writes a version script with the symbols of exports.txt, and a source with a weak definition of
# each, which fails. A definition of our own takes its place.
function(metaroce_write_exports version_script stubs)
  # Each is named for the release of rdma-core that began it.
  set(releases 34 57 59 64 65)
  list(TRANSFORM releases PREPEND PRIVATE_ OUTPUT_VARIABLE private)

  set(fails_errno "return Lack(\"NAME\");")
  set(fails_minus_one "Lack(\"NAME\"); return -1;")
  set(fails_null "Lack(\"NAME\"); return 0;")
  set(fails_nothing "return 0;")
  # Pointers and integers travel in the same registers, so one type serves for every function. No
  # private one that we define takes more arguments.
  set(parameters "(Word a, Word b, Word c, Word d)")

  set(source "")
  set(all_versions "")
  set(table ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.txt)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
  file(STRINGS ${table} lines REGEX "^[^#]")
  foreach(release IN LISTS releases)
    # A provider calls it before main(), which expects errno to be 0.
    list(APPEND lines "PRIVATE_${release} nothing verbs_register_driver_${release}")
  endforeach()
  list(APPEND lines "private variable verbs_allow_disassociate_destroy")

  foreach(line IN LISTS lines)
    string(REGEX MATCHALL "[^ ]+" names "${line}")
    list(POP_FRONT names older kind)
    string(REPLACE "," ";" older ${older})
    if(older STREQUAL "private")
      set(older "${private}")
    endif()
    list(APPEND all_versions ${older})
    list(POP_BACK older default)

    foreach(name IN LISTS names)
      string(APPEND names_${default} "  ${name};\n")
      string(REPLACE NAME ${name} fails "${fails_${kind}}")
      if(kind STREQUAL variable)
        string(APPEND source "bool ${name} = false;\n")
      elseif(kind STREQUAL always)
        string(APPEND source "Word ${name}${parameters};\n")
      else()
        string(APPEND source "[[gnu::weak]] Word ${name}(Word, Word, Word, Word) { ${fails} }\n")
      endif()

      foreach(version IN LISTS older)
        string(MAKE_C_IDENTIFIER ${name}_${version} alias)
        string(APPEND source "__asm__(\".symver ${alias}, ${name}@IBVERBS_${version}\");\n")
        if(kind STREQUAL variable)
          string(APPEND source "bool ${alias} = false;\n")
        elseif(version IN_LIST private)
          string(APPEND source "Word ${alias}${parameters} { return ${name}(a, b, c, d); }\n")
        else()
          string(APPEND source "Word ${alias}() { ${fails} }\n")
        endif()
      endforeach()
    endforeach()
  endforeach()

  # The wildcard goes in the last version, since in any other it would hide the older symbols.
  list(REMOVE_DUPLICATES all_versions)
  list(SORT all_versions COMPARE NATURAL)
  list(GET all_versions -1 last)
  string(APPEND names_${last} "local:\n  *;\n")
  set(script "")
  foreach(version IN LISTS all_versions)
    string(APPEND script "IBVERBS_${version} {\nglobal:\n${names_${version}}};\n")
  endforeach()

  file(CONFIGURE OUTPUT ${version_script} CONTENT "@script@" @ONLY)
  file(CONFIGURE OUTPUT ${stubs} @ONLY CONTENT [[
#include <cstdint>

#include "lib/adapters/verbs/refused.h"

using metaroce::verbs::Lack;
using Word = intptr_t;

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
@source@}
// NOLINTEND(readability-identifier-naming)
]])
endfunction()

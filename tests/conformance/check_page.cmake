# Fails if PAGE names a test, as `Suite.Name`, that no source under TESTS defines.
#
#   cmake -DPAGE=docs/conformance.md -DTESTS=tests -P tests/conformance/check_page.cmake
cmake_minimum_required(VERSION 3.22)

set(word "[A-Z][A-Za-z0-9]*")

set(defined)
file(GLOB_RECURSE sources ${TESTS}/*.cc)
foreach(source IN LISTS sources)
  file(READ ${source} text)
  string(REGEX MATCHALL "\nTEST(_F|_P)?\\([ \n]*${word},[ \n]*${word}" tests "${text}")
  list(TRANSFORM tests REPLACE "^[^(]*\\([ \n]*(${word}),[ \n]*" "`\\1.")
  list(TRANSFORM tests APPEND "`")
  list(APPEND defined ${tests})
endforeach()

file(READ ${PAGE} text)
string(REGEX MATCHALL "`${word}\\.${word}`" named "${text}")
if(NOT named OR NOT defined)
  message(FATAL_ERROR "found no test names in ${PAGE}, or no tests under ${TESTS}")
endif()
list(REMOVE_ITEM named ${defined})
if(named)
  list(JOIN named "\n  " missing)
  message(FATAL_ERROR "${PAGE} names tests that do not exist:\n  ${missing}")
endif()

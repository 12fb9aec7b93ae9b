# Not a metaroce_test(), because a fabric takes longer to build than a test to run: each
# controller's tests share one.
metaroce_test_program(fabric_test SOURCES fabric_test.cc USES metaroce_test_support)

set(fabric ${PROJECT_SOURCE_DIR}/tools/fabric/fabric.sh)
target_compile_definitions(fabric_test PRIVATE METAROCE_FABRIC_SCRIPT="${fabric}")

function(fabric_test name)
  add_test(NAME Fabric.${name} COMMAND ${ARGN})
  set_tests_properties(Fabric.${name} PROPERTIES
    LABELS unit TIMEOUT 900 SKIP_RETURN_CODE 77 RESOURCE_LOCK fabric COST 10)
endfunction()

foreach(controller telemetry baseline)
  fabric_test(${controller} ${fabric} start -w -e $<TARGET_FILE:fabric_test>
              --gtest_filter=*/${controller}:-*.Marks*)
endforeach()
# Apart, since these alone must skip where the routers may not mark.
fabric_test(marks ${fabric} start sh -c [["$0" mark all 1 && exec "$1" "--gtest_filter=*.Marks*"]]
            ${fabric} $<TARGET_FILE:fabric_test>)
if(METAROCE_BUILD_TOOLS)
  fabric_test(scripts ${CMAKE_CURRENT_SOURCE_DIR}/scripts_test.sh $<TARGET_FILE:metaroce_cli>)
  # A sanitizer's runtime must be the first library, and the benchmark preloads another.
  if(NOT METAROCE_SANITIZE)
    foreach(part cable tcp)
      fabric_test(${part} ${CMAKE_CURRENT_SOURCE_DIR}/tcp_test.sh ${part} $<TARGET_FILE:metaroce_cli>
                  ${PROJECT_BINARY_DIR})
    endforeach()
  endif()
endif()

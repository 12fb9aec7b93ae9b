metaroce_test(validate_test
  SOURCES command_test.cc findings_test.cc launcher_test.cc
  USES metaroce_validate metaroce_test_command)

add_test(NAME Fabric.validate
         COMMAND ${PROJECT_SOURCE_DIR}/tools/fabric/fabric.sh start
                 ${CMAKE_CURRENT_SOURCE_DIR}/fabric_test.sh $<TARGET_FILE:metaroce_cli>)
add_test(NAME Validate.RunsUnderMpirun
         COMMAND ${PROJECT_SOURCE_DIR}/tools/fabric/fabric.sh start -p 1
                 ${CMAKE_CURRENT_SOURCE_DIR}/mpirun_test.sh $<TARGET_FILE:metaroce_cli>)
set(fabric_tests Fabric.validate Validate.RunsUnderMpirun)

if(TARGET metaroce_collectives)
  add_dependencies(validate_test metaroce_collectives)
  target_compile_definitions(validate_test PRIVATE METAROCE_HAVE_GLOO)
  add_test(NAME Fabric.allreduce COMMAND ${PROJECT_SOURCE_DIR}/bench/allreduce.sh
           -m $<TARGET_FILE:metaroce_cli> -r 1 -n 1 -s 4M)
  list(APPEND fabric_tests Fabric.allreduce)
endif()
set_tests_properties(${fabric_tests} PROPERTIES
  LABELS unit TIMEOUT 900 SKIP_RETURN_CODE 77 RESOURCE_LOCK fabric COST 10)

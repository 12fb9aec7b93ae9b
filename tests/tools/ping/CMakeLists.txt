metaroce_test(ping_test
  SOURCES command_test.cc survey_test.cc
  USES metaroce_ping_command metaroce_test_command)

add_test(NAME PingCommand.Fabric
         COMMAND ${PROJECT_SOURCE_DIR}/tools/fabric/fabric.sh start -p 7 -r 0
                 ${CMAKE_CURRENT_SOURCE_DIR}/fabric_test.sh $<TARGET_FILE:metaroce_cli>)
set_tests_properties(PingCommand.Fabric PROPERTIES
  LABELS unit TIMEOUT 300 SKIP_RETURN_CODE 77 RESOURCE_LOCK fabric COST 10)

if(TARGET metaroce_dpdk_module)
  add_test(NAME PingCommand.Dpdk
           COMMAND metaroce_cli ping --local --provider dpdk --planes 2 -c 20 -W 20 --min-share 0)
  set_tests_properties(PingCommand.Dpdk PROPERTIES LABELS unit TIMEOUT 300)
endif()

if(NOT TARGET metaroce_dpdk)
  return()
endif()

metaroce_test(dpdk_test
  SOURCES frames_test.cc provider_test.cc
  USES metaroce metaroce_dpdk metaroce_provider_contract PkgConfig::dpdk)
# DPDK brings flags of its own.
set_target_properties(dpdk_test PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
add_dependencies(dpdk_test metaroce_dpdk_module)
target_compile_definitions(dpdk_test PRIVATE
  METAROCE_MODULE_PATH="$<TARGET_FILE_DIR:metaroce_dpdk_module>")

metaroce_test(dpdk_nic_test
  SOURCES fake_nic.cc nic_test.cc
  USES metaroce_dpdk metaroce_module metaroce_provider_traffic metaroce_udp PkgConfig::dpdk)
set_target_properties(dpdk_nic_test PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)

if(METAROCE_BUILD_TOOLS)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/command_test.sh $<TARGET_FILE:metaroce_cli>)
  add_test(NAME DpdkCommand.Local COMMAND ${script} local)
  add_test(NAME DpdkCommand.Errors COMMAND ${script} errors)
  add_test(NAME DpdkCommand.Fabric
           COMMAND ${PROJECT_SOURCE_DIR}/tools/fabric/fabric.sh start -p 2 -r 100 ${script} fabric)
  set_tests_properties(DpdkCommand.Local DpdkCommand.Errors DpdkCommand.Fabric PROPERTIES
    LABELS unit TIMEOUT 300 SKIP_RETURN_CODE 77)
endif()

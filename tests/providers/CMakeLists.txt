metaroce_layer(provider_traffic SOURCES traffic.cc USES metaroce_base)

# An object library, because nothing refers to the tests that it registers.
add_library(metaroce_provider_contract OBJECT contract.cc)
target_link_libraries(metaroce_provider_contract PUBLIC metaroce_provider_traffic GTest::gmock)
metaroce_compile_as(metaroce_provider_contract test)

metaroce_test(udp_test
  SOURCES udp/planes_test.cc udp/sharing_test.cc udp/socket_group_test.cc udp/udp_provider_test.cc
  USES metaroce_provider_contract metaroce_udp)
# It replaces the C library's sends, and so is a program of its own.
metaroce_test(udp_old_kernel_test
  SOURCES udp/old_kernel_test.cc
  USES metaroce_provider_traffic metaroce_udp)
metaroce_test(udp_namespace_test THREADED
  SOURCES udp/host_faults_test.cc udp/namespace_test.cc
  USES metaroce_provider_traffic metaroce_udp)
metaroce_test(faults_test
  SOURCES wrappers/faults/faults_provider_test.cc
  USES metaroce_provider_contract metaroce_faults metaroce_udp)
metaroce_test(sim_fabric_test
  SOURCES sim/clos_test.cc sim/fabric_test.cc
  USES metaroce_provider_contract metaroce_sim_fabric)
add_subdirectory(dpdk)
add_subdirectory(wrappers/capture)
add_subdirectory(wrappers/psp)

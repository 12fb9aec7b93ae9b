metaroce_find_module(dpdk libdpdk>=22.11)
if(NOT dpdk_FOUND)
  metaroce_leave_out(DPDK "found no libdpdk of 22.11 or later")
  return()
endif()

metaroce_layer(dpdk
  SOURCES address_resolution.cc dpdk_provider.cc driver.cc eal.cc frames.cc interrupt_gate.cc
          kernel_link.cc neighbours.cc plane.cc plane_name.cc pool.cc port.cc steering.cc
          transmit_queue.cc
  USES metaroce_base
  PRIVATE metaroce_module PkgConfig::dpdk Threads::Threads absl::str_format ${CMAKE_DL_LIBS}
  AS apart)

metaroce_provider_module(dpdk SOURCES module.cc USES metaroce_dpdk)

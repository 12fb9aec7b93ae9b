# The drop-in takes its structures from the installed headers. It does not link to the installed
# library, which the tests compare it with.
find_path(METAROCE_VERBS_INCLUDE_DIR infiniband/verbs.h)
find_library(METAROCE_INSTALLED_VERBS ibverbs)
if(NOT METAROCE_VERBS_INCLUDE_DIR OR NOT METAROCE_INSTALLED_VERBS)
  metaroce_leave_out(libibverbs "the drop-in needs rdma-core's library and headers (libibverbs-dev)")
  return()
endif()

include(exports.cmake)
set(version_script ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
set(stubs ${CMAKE_CURRENT_BINARY_DIR}/stubs.cc)
metaroce_write_exports(${version_script} ${stubs})

# The stubs give every function one type. So they must not see the real header, and neither a
# sanitizer nor the linker's optimiser may compare that type with the real one.
set_source_files_properties(${stubs} PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS "-fno-sanitize=all;-fno-lto")

metaroce_layer(verbs_headers USES metaroce metaroce_base metaroce_run_directory metaroce_sysfs_tree)
add_library(metaroce_verbs SHARED
  address_handles.cc address_vectors.cc async_events.cc batch.cc buffers.cc call.cc
  completion_queue.cc connected_qp.cc context.cc datagram_qp.cc event_queue.cc handles.cc helpers.cc
  loopback_peer.cc mappings.cc memory.cc modify.cc post.cc protection_domain.cc query.cc
  queue_pair.cc refused.cc report.cc run_link.cc shared_receive_queue.cc windows.cc ${stubs})
metaroce_compile_as(metaroce_verbs optimised)
target_include_directories(metaroce_verbs SYSTEM PUBLIC ${METAROCE_VERBS_INCLUDE_DIR})
target_link_libraries(metaroce_verbs PRIVATE metaroce_verbs_headers Threads::Threads)
target_compile_definitions(metaroce_verbs PRIVATE METAROCE_VERSION="${PROJECT_VERSION}")
# Our calls to our own symbols must not reach another libibverbs in the process, and dlclose() must
# not take the code from under a device's thread.
target_link_options(metaroce_verbs PRIVATE LINKER:--version-script=${version_script}
                    LINKER:--exclude-libs,ALL LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
set_target_properties(metaroce_verbs PROPERTIES
  OUTPUT_NAME ibverbs SOVERSION 1 LINK_DEPENDS ${version_script}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/metaroce)

add_executable(metaroce_describe describe_main.cc)
metaroce_compile_as(metaroce_describe optimised)
target_link_libraries(metaroce_describe PRIVATE metaroce_verbs metaroce_verbs_headers)
set_target_properties(metaroce_describe PROPERTIES
  OUTPUT_NAME metaroce-describe RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/metaroce
  INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)

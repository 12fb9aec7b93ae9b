if(NOT TARGET metaroce_verbs)
  return()
endif()

metaroce_layer(verbs_fixture SOURCES fixture.cc USES metaroce_verbs GTest::gmock AS test)

# What any RC device should pass. fixture.h says how to choose another.
metaroce_test(verbs_rc_test THREADED
  SOURCES rc/batch_test.cc rc/control_test.cc rc/events_test.cc rc/transfer_test.cc
  USES metaroce_verbs_fixture)

metaroce_test(verbs_test THREADED
  SOURCES chapter10_test.cc device_test.cc memory_test.cc lifetimes_test.cc shards_test.cc
          datagram_test.cc errors_test.cc timestamps_test.cc uc_test.cc
  USES metaroce_verbs_fixture metaroce metaroce_base ${CMAKE_DL_LIBS})

metaroce_test(verbs_abi_test SOURCES abi_test.cc handles_test.cc
  USES metaroce_verbs_fixture ${CMAKE_DL_LIBS})
target_compile_definitions(verbs_abi_test PRIVATE NM="${CMAKE_NM}"
  INSTALLED_LIBRARY="${METAROCE_INSTALLED_VERBS}" OUR_LIBRARY="$<TARGET_FILE:metaroce_verbs>")
if(NOT METAROCE_SANITIZE)
  target_compile_definitions(verbs_abi_test PRIVATE
    CONDA_FORGE_LIBRARY="${conda_forge}/openmpi/lib/libibverbs.so.1")
endif()

metaroce_test(verbs_regions_test THREADED
  SOURCES buffers_test.cc reregister_test.cc windows_test.cc
  USES metaroce_verbs_fixture metaroce_verbs_headers)

# These start threads after fork(), or watch memory as it is written, which ThreadSanitizer forbids.
metaroce_test(verbs_process_test SOURCES process_test.cc USES metaroce_verbs_fixture)

if(NOT TARGET metaroce_rdmacm)
  return()
endif()

metaroce_layer(rdmacm_fixture SOURCES fixture.cc USES metaroce_rdmacm metaroce_base)

metaroce_test(rdmacm_test THREADED
  SOURCES calls_test.cc connection_test.cc lifetimes_test.cc wire_test.cc
  USES metaroce_rdmacm_fixture)

# These start threads after fork(), which ThreadSanitizer forbids.
metaroce_test(rdmacm_process_test SOURCES process_test.cc USES metaroce_rdmacm_fixture)

find_library(METAROCE_INSTALLED_RDMACM rdmacm)
add_test(NAME Rdmacm.ExportsTheAbiOfRdmaCoreAndNothingElse
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports_test.sh ${CMAKE_NM}
                 ${METAROCE_INSTALLED_RDMACM} $<TARGET_FILE:metaroce_rdmacm>)
set_tests_properties(Rdmacm.ExportsTheAbiOfRdmaCoreAndNothingElse PROPERTIES LABELS unit)

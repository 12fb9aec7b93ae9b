if(NOT TARGET metaroce_rdmacm)
  return()
endif()

metaroce_layer(rdmacm_fixture SOURCES fixture.cc USES metaroce_rdmacm metaroce_base)

metaroce_test(rdmacm_test THREADED
  SOURCES abi_test.cc calls_test.cc connection_test.cc lifetimes_test.cc lookup_test.cc
          wire_test.cc
  USES metaroce_rdmacm_fixture ${CMAKE_DL_LIBS})

# These start threads after fork(), which ThreadSanitizer forbids.
metaroce_test(rdmacm_process_test SOURCES keyed_test.cc process_test.cc USES metaroce_rdmacm_fixture)

find_library(METAROCE_INSTALLED_RDMACM rdmacm)
set(rdmacm_of_System ${METAROCE_INSTALLED_RDMACM})
set(rdmacm_of_CondaForge ${conda_forge}/openmpi/lib/librdmacm.so.1)
foreach(source IN ITEMS System CondaForge)
  # Sanitizer builds get nothing from conda-forge.
  if(source STREQUAL System OR NOT METAROCE_SANITIZE)
    set(name Rdmacm.ExportsTheAbiOfRdmaCoreAndNothingElse/${source})
    add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports_test.sh ${CMAKE_NM}
                                  ${rdmacm_of_${source}} $<TARGET_FILE:metaroce_rdmacm>)
    set_tests_properties(${name} PROPERTIES LABELS unit SKIP_RETURN_CODE 77)
  endif()
endforeach()

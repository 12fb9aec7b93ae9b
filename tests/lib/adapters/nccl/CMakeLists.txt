metaroce_layer(nccl_proxy USES metaroce_nccl_headers)

metaroce_test(nccl_test SOURCES keyed_test.cc plugin_test.cc proxy.cc
              USES metaroce_nccl_proxy metaroce_test_helpers ${CMAKE_DL_LIBS})
metaroce_test(nccl_shards_test SOURCES proxy.cc shards_test.cc
              USES metaroce_nccl_proxy ${CMAKE_DL_LIBS} THREADED)
foreach(test nccl_test nccl_shards_test)
  target_compile_definitions(${test} PRIVATE METAROCE_NCCL_PLUGIN="$<TARGET_FILE:metaroce_nccl>")
  add_dependencies(${test} metaroce_nccl)
endforeach()

add_test(NAME Nccl.ExportsItsFourTablesAndNothingElse
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports_test.sh ${CMAKE_NM} $<TARGET_FILE:metaroce_nccl>)
set_tests_properties(Nccl.ExportsItsFourTablesAndNothingElse PROPERTIES LABELS unit)

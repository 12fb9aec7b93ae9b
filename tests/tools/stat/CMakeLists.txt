metaroce_test(stat_test
  SOURCES stat_test.cc
  USES metaroce_stat_command metaroce_test_command metaroce_test_support)
target_compile_definitions(stat_test PRIVATE METAROCE_PYTHON="${python3}")
if(load_drop_ins)
  target_compile_definitions(stat_test PRIVATE METAROCE_LOAD_DROP_INS)
  add_dependencies(stat_test metaroce_rdmacm)
endif()

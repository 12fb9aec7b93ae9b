metaroce_test(settings_test
  SOURCES key_file_test.cc profiles_test.cc settings_test.cc sources_test.cc tables_test.cc
  USES metaroce_config)
target_compile_definitions(settings_test PRIVATE METAROCE_DOCS_DIR="${PROJECT_SOURCE_DIR}/docs")

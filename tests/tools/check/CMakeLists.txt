metaroce_test(check_test
  SOURCES dissector_test.cc files_test.cc formats_test.cc psp_test.cc samples.cc traffic_test.cc
  USES metaroce_check_command metaroce_config metaroce_test_command metaroce_test_frames
       metaroce_test_support)
target_compile_definitions(check_test PRIVATE
  METAROCE_DISSECTOR="${PROJECT_SOURCE_DIR}/tools/wireshark/metaroce.lua")

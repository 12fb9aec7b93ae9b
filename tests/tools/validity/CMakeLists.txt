metaroce_layer(validity_fixture USES metaroce_validity)
metaroce_test(validity_test
  SOURCES form_test.cc history_test.cc unordered_test.cc
  USES metaroce_validity_fixture)

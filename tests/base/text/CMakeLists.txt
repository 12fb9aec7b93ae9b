metaroce_test(text_test SOURCES table_test.cc units_test.cc USES metaroce_text)

metaroce_test(text_test SOURCES units_test.cc USES metaroce_text)

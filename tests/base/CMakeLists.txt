metaroce_test(base_test SOURCES containers_test.cc habit_test.cc USES metaroce_base)

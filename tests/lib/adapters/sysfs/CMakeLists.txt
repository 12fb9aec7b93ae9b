metaroce_test_program(sysfs_test SOURCES calls_test.cc files_test.cc USES metaroce_verbs_fixture)
target_link_libraries(sysfs_test PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(sysfs_test metaroce_cli metaroce_rdmacm)
add_test(NAME Sysfs.UnderRun
         COMMAND metaroce_cli run --planes 127.0.0.1,127.0.0.9 -- $<TARGET_FILE:sysfs_test>)
set_tests_properties(Sysfs.UnderRun PROPERTIES LABELS unit TIMEOUT 300)

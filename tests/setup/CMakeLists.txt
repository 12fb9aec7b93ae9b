foreach(case InstallsFewPackagesUnlessAskedForAll LeavesOutWhatTheSystemLacks
        GetsCondaForgesProgramsOnceAndOnlyIfAskedForAll
        NamesCondaWhereTheSystemCannotServe InstallsNothingInAnEnvironment
        PassesOverAnEnvironmentWithoutACompiler KeepsTheBuildOfAnEnvironmentThatIsNotActive
        AnswersMistakesBeforeItInstallsOrBuilds SaysWhatIsLeftOutAndFailsForItInCi)
  add_test(NAME Setup.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run_test.sh ${case})
  set_tests_properties(Setup.${case} PROPERTIES LABELS unit TIMEOUT 300 SKIP_RETURN_CODE 77)
endforeach()

metaroce_find_module(ompi ompi-c)
set(program none)
if(ompi_FOUND)
  add_executable(mpi_collectives collectives.cc)
  target_link_libraries(mpi_collectives PRIVATE PkgConfig::ompi)
  target_compile_definitions(mpi_collectives PRIVATE OMPI_SKIP_MPICXX)
  set(program $<TARGET_FILE:mpi_collectives>)
  metaroce_look_for(MPI PROGRAMS mpirun fi_info)
else()
  metaroce_leave_out(MPI "found no Open MPI with its headers")
endif()

foreach(case ThreeRanksAreExact TwoRanksAreExactUnderLoss DoesNotFallBackToTcp)
  add_test(NAME Mpi.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/collectives_test.sh
                                    $<TARGET_FILE:metaroce_cli> ${program} ${case})
  set_tests_properties(Mpi.${case} PROPERTIES
    LABELS unit TIMEOUT 300 SKIP_RETURN_CODE 77 RESOURCE_LOCK fabric COST 10)
endforeach()

# mpi_program(NAME LIBRARY) sets NAME_program to the path of collectives.cc, built for one MPI.
function(mpi_program name)
  add_executable(mpi_${name} collectives.cc)
  target_link_libraries(mpi_${name} PRIVATE ${ARGN})
  target_compile_definitions(mpi_${name} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  set(${name}_program $<TARGET_FILE:mpi_${name}> PARENT_SCOPE)
endfunction()

# mpi_tests(SUITE PREFIX PROGRAM CASE...)
function(mpi_tests suite prefix program)
  foreach(case IN LISTS ARGN)
    add_test(NAME ${suite}.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/jobs_test.sh
                                           $<TARGET_FILE:metaroce_cli> ${case} ${prefix} ${program})
    set_tests_properties(${suite}.${case} PROPERTIES
      LABELS unit TIMEOUT 600 SKIP_RETURN_CODE 77 RESOURCE_LOCK fabric COST 10)
  endforeach()
endfunction()

metaroce_find_module(ompi ompi-c)
set(system_program mpi_system)
if(ompi_FOUND)
  mpi_program(system PkgConfig::ompi)
  metaroce_look_for(MPI PROGRAMS mpirun fi_info ucx_perftest IMPORT mpi4py)
else()
  metaroce_leave_out(MPI "found no Open MPI with its headers")
endif()

foreach(name openmpi mpich)
  set(prefix ${conda_forge}/${name})
  set(${name}_program mpi_${name})
  if(EXISTS ${prefix}/lib/libmpi.so)
    mpi_program(${name} ${prefix}/lib/libmpi.so)
    target_include_directories(mpi_${name} SYSTEM PRIVATE ${prefix}/include)
    target_link_options(mpi_${name} PRIVATE LINKER:--allow-shlib-undefined)
  endif()
endforeach()

set(ucx_cases UcxMovesItsBytes UcxOnTcpDrawsAWarningAndAQueryNone)
mpi_tests(Mpi.System ${environment} ${system_program} CollectivesAreExact
          CollectivesAreExactOnLibfabric PythonMakesAWindow DoesNotFallBackToTcp ${ucx_cases})
mpi_tests(Mpi.OpenMpi5 ${conda_forge}/openmpi ${openmpi_program} CollectivesAreExact
          PythonMakesAWindow RanksOfOneHostShareMemoryOnlyOnRealPlanes ${ucx_cases})
mpi_tests(Mpi.Mpich5 ${conda_forge}/mpich ${mpich_program} CollectivesAreExact
          CollectivesAreExactOnLibfabric RanksOfOneHostShareMemoryOnlyOnRealPlanes)

# The programs and Python modules that some tests use. Those tests skip without them.

# The one that sees the packages of the system or the environment, before a user's own.
find_program(python3 python3 HINTS ${environment}/bin NO_CACHE)
if(NOT python3)
  metaroce_leave_out(Python "found no python3 to test the manual with")
endif()

# metaroce_look_for(PART [PROGRAMS name...] [IMPORT module])
function(metaroce_look_for part)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" IMPORT PROGRAMS)
  set(missing)
  foreach(program IN LISTS arg_PROGRAMS)
    execute_process(COMMAND sh -c "PATH=$PATH:/usr/sbin:/sbin command -v ${program}"
                    RESULT_VARIABLE status OUTPUT_QUIET)
    if(NOT status EQUAL 0)
      list(APPEND missing ${program})
    endif()
  endforeach()
  if(arg_IMPORT)
    execute_process(COMMAND ${python3} -c
                            "from importlib.util import find_spec; assert find_spec('${arg_IMPORT}')"
                    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
    if(NOT status EQUAL 0)
      list(APPEND missing "Python module ${arg_IMPORT}")
    endif()
  endif()
  if(missing)
    list(JOIN missing ", " missing)
    metaroce_leave_out(${part} "found no ${missing}")
  endif()
endfunction()

metaroce_look_for(fio PROGRAMS fio)
metaroce_look_for(iproute2 PROGRAMS ip tc nft ethtool)
metaroce_look_for(jq PROGRAMS jq)
metaroce_look_for(matplotlib IMPORT matplotlib)
metaroce_look_for(perftest PROGRAMS ib_write_bw)
metaroce_look_for(Prometheus IMPORT prometheus_client)
if(TARGET metaroce_torch)
  metaroce_look_for(PyTorch IMPORT torch)
endif()
metaroce_look_for(qperf PROGRAMS qperf)
metaroce_look_for(rdma-core-utils PROGRAMS ibv_devinfo rping)
metaroce_look_for(tcpdump PROGRAMS tcpdump)
metaroce_look_for(tshark PROGRAMS tshark)

# The environments of tools/setup/conda_forge.sh. Their programs lack a sanitizer's runtime.
set(conda_forge ${PROJECT_SOURCE_DIR}/build-conda)
if(NOT METAROCE_SANITIZE AND NOT (EXISTS ${conda_forge}/openmpi AND EXISTS ${conda_forge}/mpich
                                  AND EXISTS ${conda_forge}/python))
  metaroce_leave_out(conda-forge "found no UCX, MPIs and PyTorch in build-conda/, where \
./run test --all puts them if you have micromamba")
endif()

execute_process(COMMAND sh -c "unshare --net true || unshare --map-root-user --net true"
                RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
if(NOT status EQUAL 0)
  metaroce_leave_out(namespaces "their tests take root, or user namespaces, which are not allowed here")
endif()

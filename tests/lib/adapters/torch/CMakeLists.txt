# A library built with a sanitizer needs its runtime in the program, and Python has none.
if(NOT TARGET metaroce_torch OR METAROCE_SANITIZE)
  return()
endif()

set(METAROCE_TORCHRUN /usr/bin/torchrun CACHE FILEPATH "Of the PyTorch that we are built against")
add_test(NAME Torch.TrainsAsOverTcp
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/torchrun_test.sh ${METAROCE_TORCHRUN})
set_tests_properties(Torch.TrainsAsOverTcp PROPERTIES
  LABELS unit TIMEOUT 300 SKIP_RETURN_CODE 77 ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)

# A library built with a sanitizer needs its runtime in the program, and Python has none.
if(NOT TARGET metaroce_torch OR METAROCE_SANITIZE)
  return()
endif()

function(metaroce_torch_test name python)
  add_test(NAME Torch.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/torch_test.sh ${python})
  set_tests_properties(Torch.${name} PROPERTIES LABELS unit TIMEOUT 600 SKIP_RETURN_CODE 77
    PROCESSORS 2 ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endfunction()

metaroce_torch_test(WorksWithTheSystemsPyTorch ${environment}/bin/python3)
metaroce_torch_test(WorksWithCondaForgesPyTorch ${conda_forge}/python/bin/python)

if(NOT TARGET metaroce_python)
  return()
endif()

function(python_test name file)
  add_test(NAME Python.${name}
           COMMAND ${ARGN} ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_tests_properties(Python.${name} PROPERTIES
    LABELS unit TIMEOUT 300 SKIP_RETURN_CODE 77 ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endfunction()

python_test(Api api_test.py)
python_test(Buffers buffers_test.py)
python_test(Manual manual_test.py)
python_test(Processes processes_test.py)
python_test(Tensors tensors_test.py)
python_test(Hosts hosts_test.py ${PROJECT_SOURCE_DIR}/tools/fabric/fabric.sh start)
set_tests_properties(Python.Hosts PROPERTIES RESOURCE_LOCK fabric)

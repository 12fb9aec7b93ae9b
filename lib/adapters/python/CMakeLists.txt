# A library built with a sanitizer needs its runtime in the program, and Python has none.
if(METAROCE_SANITIZE OR NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

# The one that sees the packages of the system or the environment, unless pip has named its own.
find_program(Python_EXECUTABLE python3 HINTS ${environment}/bin)
find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
set(PYBIND11_NOPYTHON ON)
find_package(pybind11 CONFIG QUIET)
if(NOT Python_FOUND OR NOT pybind11_FOUND)
  metaroce_leave_out(pybind11 "the Python package needs it, and the headers of Python 3.10 or later")
  return()
endif()

# The package is whole in python/, for PYTHONPATH or for copying.
set(package ${PROJECT_BINARY_DIR}/python/metaroce)
set(files __init__.py _arguments.py _batch.py _closing.py _endpoint.py _errors.py _native.pyi
          _peer.py _tensors.py _waiting.py py.typed)
foreach(file IN LISTS files)
  configure_file(metaroce/${file} ${package}/${file} COPYONLY)
endforeach()
list(TRANSFORM files PREPEND ${package}/)

metaroce_layer(python_headers)
Python_add_library(metaroce_python MODULE WITH_SOABI held_buffer.cc module.cc)
target_link_libraries(metaroce_python PRIVATE metaroce metaroce_base metaroce_python_headers
                      pybind11::headers)
# It only passes calls on, and pybind11's templates take long to optimise.
target_compile_options(metaroce_python PRIVATE -O1 -fvisibility=hidden)
target_compile_definitions(metaroce_python PRIVATE METAROCE_VERSION="${PROJECT_VERSION}")
metaroce_export_only(metaroce_python PyInit__native)
set_target_properties(metaroce_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} PACKAGE_FILES "${files}"
  PYTHON_RELEASE ${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})

set(METAROCE_TORCH_ROOT "" CACHE PATH "What holds include/ and lib/ of a PyTorch not the system's")
set(search)
if(METAROCE_TORCH_ROOT)
  set(search PATHS ${METAROCE_TORCH_ROOT} PATH_SUFFIXES include lib NO_DEFAULT_PATH)
endif()
find_path(torch_headers torch/csrc/distributed/c10d/GlooDeviceFactory.hpp ${search} NO_CACHE)
find_library(torch_library torch_cpu ${search} NO_CACHE)
if(NOT TARGET metaroce_gloo OR NOT torch_headers OR NOT torch_library)
  message(STATUS "Leaving out metaroce_torch, which needs libtorch-dev and libgloo-dev")
  return()
endif()

# The package is whole in python/, for PYTHONPATH or for copying.
set(package ${PROJECT_BINARY_DIR}/python/metaroce_torch)
configure_file(metaroce_torch/__init__.py ${package}/__init__.py COPYONLY)

# Only these two are put on the path, since a conda environment has an abseil of its own beside them.
set(tree ${CMAKE_CURRENT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${tree})
foreach(directory c10 torch)
  file(CREATE_LINK ${torch_headers}/${directory} ${tree}/${directory} SYMBOLIC)
endforeach()

add_library(metaroce_torch MODULE registration.cc)
target_include_directories(metaroce_torch SYSTEM PRIVATE ${tree})
target_compile_definitions(metaroce_torch PRIVATE USE_C10D_GLOO)
target_link_libraries(metaroce_torch PRIVATE metaroce metaroce_gloo ${torch_library})
metaroce_export_only(metaroce_torch metaroce_torch_*)
set_target_properties(metaroce_torch PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

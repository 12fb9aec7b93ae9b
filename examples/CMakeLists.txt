# Without precompiled headers, so that each shows all that it must include.
add_executable(example_hello hello.cc)
target_link_libraries(example_hello PRIVATE metaroce::metaroce)

add_executable(example_controller controller.cc)
target_link_libraries(example_controller PRIVATE metaroce::scenarios)

if(TARGET metaroce::gloo)
  add_executable(example_regroup regroup.cc)
  target_link_libraries(example_regroup PRIVATE metaroce::gloo)
endif()

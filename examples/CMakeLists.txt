# Without precompiled headers, so that each shows all that it must include.
foreach(name controller hello)
  add_executable(example_${name} ${name}.cc)
  target_link_libraries(example_${name} PRIVATE metaroce::metaroce)
endforeach()

if(TARGET metaroce::gloo)
  add_executable(example_regroup regroup.cc)
  target_link_libraries(example_regroup PRIVATE metaroce::gloo)
endif()

foreach(name controller hello)
  add_executable(example_${name} ${name}.cc)
  target_link_libraries(example_${name} PRIVATE metaroce::metaroce)
endforeach()

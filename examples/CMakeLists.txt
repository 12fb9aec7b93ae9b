add_executable(example_hello hello.cc)
target_link_libraries(example_hello PRIVATE metaroce::metaroce)

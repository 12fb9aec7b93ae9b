find_package(nlohmann_json 3.10 REQUIRED)

add_subdirectory(support)
add_subdirectory(limit)
add_subdirectory(micro)
add_subdirectory(perf)
add_subdirectory(sim)
add_subdirectory(validate)

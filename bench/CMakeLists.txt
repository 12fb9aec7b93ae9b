add_subdirectory(support)
add_subdirectory(limit)
add_subdirectory(micro)
add_subdirectory(perf)

add_subdirectory(validity)
add_subdirectory(cli)

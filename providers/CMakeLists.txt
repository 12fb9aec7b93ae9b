add_subdirectory(faults)
add_subdirectory(module)
add_subdirectory(sim)
add_subdirectory(udp)

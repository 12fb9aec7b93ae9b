add_subdirectory(faults)
add_subdirectory(sim)
add_subdirectory(udp)

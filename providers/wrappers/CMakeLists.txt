metaroce_layer(wrapper USES metaroce_headers)
add_subdirectory(capture)
add_subdirectory(faults)
add_subdirectory(psp)

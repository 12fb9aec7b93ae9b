metaroce_layer(cable SOURCES cable.cc taps.cc USES metaroce_base metaroce_sim_fabric)

add_executable(cable main.cc)
target_link_libraries(cable PRIVATE metaroce_cable metaroce_command)
metaroce_compile_as(cable text)

add_library(stock_buffers MODULE stock_buffers.cc)
set_target_properties(stock_buffers PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

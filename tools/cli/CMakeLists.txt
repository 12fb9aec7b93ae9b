find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

metaroce_layer(commands
  SOURCES console.cc demo.cc drop_ins.cc limit.cc options.cc perf.cc run.cc sim.cc supervisor.cc
  USES metaroce_perf metaroce_limit
  PRIVATE metaroce_scenarios metaroce_settings absl::str_format nlohmann_json::nlohmann_json)

# Drop-ins built with AddressSanitizer load into a plain program only behind its shared runtime.
set(sanitizer_runtime "")
if(METAROCE_SANITIZE MATCHES address)
  set(name libasan.so)
  if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
    set(name libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so)
  endif()
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${name}
                  OUTPUT_VARIABLE sanitizer_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
set_source_files_properties(drop_ins.cc PROPERTIES
  COMPILE_DEFINITIONS METAROCE_SANITIZER_RUNTIME="${sanitizer_runtime}")

add_executable(metaroce_cli main.cc)
set_target_properties(metaroce_cli PROPERTIES OUTPUT_NAME metaroce)
target_compile_definitions(metaroce_cli PRIVATE METAROCE_VERSION="${PROJECT_VERSION}")
# It only reads flags, and optimising CLI11 would take longer than all the rest.
target_compile_options(metaroce_cli PRIVATE -O0)
target_link_libraries(metaroce_cli PRIVATE metaroce_commands CLI11::CLI11)

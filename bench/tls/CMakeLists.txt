pkg_check_modules(ssl REQUIRED IMPORTED_TARGET openssl)

add_executable(tls_stream main.cc)
target_link_libraries(tls_stream PRIVATE metaroce_bench_support metaroce_text PkgConfig::ssl)
metaroce_compile_as(tls_stream text)

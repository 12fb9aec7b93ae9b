metaroce_layer(wire
  SOURCES datagram.cc decode.cc encode.cc fragment.cc hello.cc mcrc.cc
  USES metaroce_base
  PRIVATE PkgConfig::isal)

# Only these two files may use such instructions, and only once the processor is known to have them.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(metaroce_wire PRIVATE fold_avx2.cc fold_avx512.cc)
  target_compile_definitions(metaroce_wire PRIVATE METAROCE_FOLD)
  set_source_files_properties(fold_avx2.cc fold_avx512.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  set_source_files_properties(fold_avx2.cc PROPERTIES
    COMPILE_OPTIONS "-mavx2;-mpclmul;-mvpclmulqdq")
  set_source_files_properties(fold_avx512.cc PROPERTIES
    COMPILE_OPTIONS "-mavx512f;-mpclmul;-mvpclmulqdq")
endif()

# For its header alone; see capture_reader.cc.
pkg_check_modules(pcap REQUIRED libpcap)

metaroce_layer(check_command
  SOURCES batch.cc capture_reader.cc decryptor.cc frame.cc hosts.cc input.cc inspection.cc pcapng.cc
  TEXT command.cc report.cc
  USES metaroce_command
  PRIVATE metaroce_base metaroce_capture metaroce_crypto metaroce_validity absl::flat_hash_set
          absl::str_format PkgConfig::isal ${CMAKE_DL_LIBS})
target_include_directories(metaroce_check_command SYSTEM PRIVATE ${pcap_INCLUDE_DIRS})

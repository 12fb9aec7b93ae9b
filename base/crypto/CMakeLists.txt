metaroce_layer(crypto SOURCES aes_gcm.cc keys.cc openssl.cc psp_packet.cc sealed_datagram.cc
                              sealed_stream.cc
               USES metaroce_base PRIVATE PkgConfig::crypto)

# It is three times as fast as OpenSSL 3.0, which has no AES-GCM for VAES.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # It may have been removed since it was last found.
  find_path(ipsec_mb_include intel-ipsec-mb.h NO_CACHE)
  find_library(ipsec_mb_library IPSec_MB NO_CACHE)
  if(ipsec_mb_include AND ipsec_mb_library)
    target_include_directories(metaroce_crypto SYSTEM PRIVATE ${ipsec_mb_include})
    target_link_libraries(metaroce_crypto PRIVATE ${ipsec_mb_library})
    set_property(SOURCE aes_gcm.cc PROPERTY COMPILE_DEFINITIONS METAROCE_HAS_IPSEC_MB)
  elseif(crypto_VERSION VERSION_LESS 3.1)
    metaroce_leave_out(ipsec-mb "PSP is slower with OpenSSL 3.0 alone")
  endif()
endif()

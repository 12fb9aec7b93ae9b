# Both libraries are loaded at run time, so only their headers are needed here; see openssl.h.
pkg_check_modules(crypto REQUIRED libcrypto>=3.0)

metaroce_layer(crypto SOURCES aes_gcm.cc keys.cc openssl.cc psp_packet.cc sealed_datagram.cc
                              sealed_stream.cc
               USES metaroce_base PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(metaroce_crypto SYSTEM PRIVATE ${crypto_INCLUDE_DIRS})

# It is three times as fast as OpenSSL 3.0, which has no AES-GCM for VAES.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # It may have been removed since it was last found.
  find_path(ipsec_mb_include intel-ipsec-mb.h NO_CACHE)
  if(ipsec_mb_include)
    target_include_directories(metaroce_crypto SYSTEM PRIVATE ${ipsec_mb_include})
    set_property(SOURCE aes_gcm.cc PROPERTY COMPILE_DEFINITIONS METAROCE_HAS_IPSEC_MB)
  elseif(crypto_VERSION VERSION_LESS 3.1)
    metaroce_leave_out(ipsec-mb "PSP is slower with OpenSSL 3.0 alone")
  endif()
endif()

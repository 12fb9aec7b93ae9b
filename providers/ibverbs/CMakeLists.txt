# rdma-core 32 brought ibv_query_gid_table(), and with it this version of the library.
pkg_check_modules(ibverbs QUIET IMPORTED_TARGET GLOBAL libibverbs>=1.11)
if(NOT ibverbs_FOUND)
  message(STATUS "Leaving out the provider ibverbs: install libibverbs-dev to build it")
  return()
endif()

metaroce_layer(ibverbs
  SOURCES address_book.cc framing.cc ibverbs_provider.cc inventory.cc planes.cc port.cc receiver.cc
          sender.cc
  USES metaroce_base PkgConfig::ibverbs Threads::Threads)
metaroce_provider_module(ibverbs SOURCES module.cc USES metaroce_ibverbs)

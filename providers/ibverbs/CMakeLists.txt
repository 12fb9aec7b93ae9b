# rdma-core 32 brought ibv_query_gid_table(), and with it this version of the library.
metaroce_find_module(ibverbs libibverbs>=1.11)
if(NOT ibverbs_FOUND)
  metaroce_leave_out(ibverbs "the provider needs the libibverbs of rdma-core 32 or later")
  return()
endif()

metaroce_layer(ibverbs
  SOURCES framing.cc handle_cache.cc ibverbs_provider.cc inventory.cc planes.cc port.cc receiver.cc
          sender.cc
  USES metaroce_base PkgConfig::ibverbs Threads::Threads)
metaroce_provider_module(ibverbs SOURCES module.cc USES metaroce_ibverbs)

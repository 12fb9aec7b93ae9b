add_subdirectory(config)
add_subdirectory(channel)
add_subdirectory(core)
add_subdirectory(sim)
add_subdirectory(transfer)

# What programs link. It exposes the public headers and none of the layers behind them.
add_library(metaroce INTERFACE)
add_library(metaroce::metaroce ALIAS metaroce)
target_link_libraries(metaroce INTERFACE metaroce_headers)
target_link_libraries(metaroce INTERFACE $<LINK_ONLY:metaroce_transfer> $<LINK_ONLY:metaroce_sim>
                      $<LINK_ONLY:metaroce_core> $<LINK_ONLY:metaroce_channel>
                      $<LINK_ONLY:metaroce_config>)

add_subdirectory(adapters)

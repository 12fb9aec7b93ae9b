add_subdirectory(settings)
add_subdirectory(channel)
add_subdirectory(api)
add_subdirectory(sim)

# What programs link. It exposes the public headers and none of the layers behind them.
add_library(metaroce INTERFACE)
add_library(metaroce::metaroce ALIAS metaroce)
target_link_libraries(metaroce INTERFACE metaroce_headers)
foreach(layer sim api channel settings)
  if(TARGET metaroce_${layer})
    target_link_libraries(metaroce INTERFACE $<LINK_ONLY:metaroce_${layer}>)
  endif()
endforeach()

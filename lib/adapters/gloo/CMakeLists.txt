find_path(METAROCE_GLOO_INCLUDE_DIR gloo/transport/device.h DOC "The directory that holds gloo/")
find_library(METAROCE_GLOO_LIBRARY gloo DOC "The library that holds the Gloo of those headers")

# Makes the transport the library metaroce_NAME, which tells its Gloo in the property GLOO_LIBRARY.
function(metaroce_gloo_layer name include_dir library)
  metaroce_layer(${name}
    SOURCES adapter.cc cores.cc dispatcher.cc further_shards.cc group.cc message.cc
            packed_address.cc peer_connection.cc striped_reads.cc transfer.cc
    USES metaroce ${library}
    PRIVATE metaroce_base Threads::Threads)
  target_include_directories(metaroce_${name} SYSTEM PUBLIC ${include_dir})
  set_property(TARGET metaroce_${name} PROPERTY GLOO_LIBRARY ${library})
endfunction()

if(EXISTS ${METAROCE_GLOO_INCLUDE_DIR}/gloo AND EXISTS ${METAROCE_GLOO_LIBRARY})
  metaroce_gloo_layer(gloo ${METAROCE_GLOO_INCLUDE_DIR} ${METAROCE_GLOO_LIBRARY})
  add_library(metaroce::gloo ALIAS metaroce_gloo)
  return()
endif()
metaroce_leave_out(Gloo "found no libgloo with its headers")

# conda-forge has no Gloo. Its compiler cannot link a program with the system's, which needs a newer
# C library, but it can link a module, such as PyTorch's backend.
if(NOT EXISTS ${environment}/conda-meta OR METAROCE_GLOO_INCLUDE_DIR OR METAROCE_GLOO_LIBRARY)
  return()
endif()
set(CMAKE_IGNORE_PREFIX_PATH)
find_path(system_headers gloo/transport/device.h PATHS /usr/local/include /usr/include NO_CACHE)
find_library(system_library gloo NO_CACHE
             PATHS /usr/local/lib /usr/lib /usr/lib/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
if(system_headers AND system_library)
  # Through links, so that nothing else of the system's is on the include path or the run path.
  set(tree ${CMAKE_CURRENT_BINARY_DIR}/system)
  cmake_path(GET system_library FILENAME file)
  file(MAKE_DIRECTORY ${tree})
  file(CREATE_LINK ${system_headers}/gloo ${tree}/gloo SYMBOLIC)
  file(CREATE_LINK ${system_library} ${tree}/${file} SYMBOLIC)
  metaroce_gloo_layer(system_gloo ${tree} ${tree}/${file})
endif()

# What `metaroce run` shows of the device in /sys and /dev; run_directory.h has the design.

metaroce_layer(run_directory SOURCES run_directory.cc AS apart)
# It is loaded into every program, and those have no sanitizer's runtime, or another's.
set(unsanitized -fno-sanitize=all)
target_compile_options(metaroce_run_directory PRIVATE ${unsanitized})

find_path(METAROCE_VERBS_INCLUDE_DIR infiniband/verbs.h)
if(NOT METAROCE_VERBS_INCLUDE_DIR)
  return()
endif()

metaroce_layer(sysfs_tree SOURCES tree.cc USES metaroce_headers PRIVATE metaroce_base)
target_include_directories(metaroce_sysfs_tree SYSTEM PUBLIC ${METAROCE_VERBS_INCLUDE_DIR})

add_library(metaroce_sysfs_view SHARED calls.cc listing.cc refresh.cc view.cc)
# It uses stat(), which glibc defines inline before 2.33, and Clang refuses that beside ours.
set_source_files_properties(listing.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_options(metaroce_sysfs_view PRIVATE ${unsanitized} -fvisibility=hidden
                       -U_FORTIFY_SOURCE)
target_link_libraries(metaroce_sysfs_view PRIVATE metaroce_run_directory ${CMAKE_DL_LIBS})
# Binding a symbol on first use would take kilobytes of a signal handler's stack.
target_link_options(metaroce_sysfs_view PRIVATE ${unsanitized} LINKER:--exclude-libs,ALL
                    LINKER:-z,now LINKER:--as-needed)
set_target_properties(metaroce_sysfs_view PROPERTIES
  OUTPUT_NAME sysfs-view LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/metaroce)

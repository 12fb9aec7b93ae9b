# The package is whole in python/, for PYTHONPATH or for copying. Without its module, importing it
# says what is missing.
set(package ${PROJECT_BINARY_DIR}/python/metaroce_torch)
file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS metaroce_torch/*.py)
foreach(source IN LISTS sources)
  configure_file(${source} ${PROJECT_BINARY_DIR}/python/${source} COPYONLY)
endforeach()

if(TARGET metaroce_gloo)
  set(transport metaroce_gloo)
elseif(TARGET metaroce_system_gloo)
  set(transport metaroce_system_gloo)
else()
  metaroce_leave_out(PyTorch "it needs Gloo")
  return()
endif()

add_library(metaroce_torch MODULE module.cc reductions.cc)
metaroce_compile_as(metaroce_torch optimised)
target_link_libraries(metaroce_torch PRIVATE metaroce ${transport})
metaroce_export_only(metaroce_torch metaroce_torch_*)
set_target_properties(metaroce_torch PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)

# PyTorch exports a Gloo of another version, with which the loader would mix ours. A static Gloo is
# hidden in the module. A shared one is copied into the package, and gets another namespace and
# soname there and in the module. RTLD_DEEPBIND would instead bypass a preloaded malloc().
#
# The GNU symbol hash multiplies by 33 for each letter, so "pN" hashes as "oo" does, and the files'
# hash tables stay valid.
get_target_property(gloo ${transport} GLOO_LIBRARY)
file(STRINGS ${gloo} soname REGEX "^libgloo\\.so[.0-9]*$" LIMIT_COUNT 1)
if(soname)
  string(REPLACE gloo glpN private_soname ${soname})
  set(private_gloo ${package}/${private_soname})
  add_custom_command(TARGET metaroce_torch POST_BUILD VERBATIM
    COMMAND ${CMAKE_COMMAND} -E copy ${gloo} ${private_gloo}
    COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C sed -i -e s/4gloo/4glpN/g
            -e s/libgloo[.]so/libglpN.so/g ${private_gloo} $<TARGET_FILE:metaroce_torch>
    BYPRODUCTS ${private_gloo})
  # To be installed beside the module.
  set_property(TARGET metaroce_torch PROPERTY PRIVATE_GLOO ${private_gloo})
endif()

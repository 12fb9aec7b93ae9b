# What an installed tree and a wheel have in common.

# Builds all that is installed, and no test or example.
add_custom_target(metaroce_installed)

set(private_targets metaroce_verbs metaroce_rdmacm metaroce_sysfs_view metaroce_describe
                    metaroce_ibverbs_module)
set(dpdk_targets metaroce_dpdk_module metaroce_dpdk_limit)

# metaroce_install(COMPONENT DIRECTORY TARGET...) passes over the targets that were left out.
function(metaroce_install component directory)
  foreach(target IN LISTS ARGN)
    if(TARGET ${target})
      install(TARGETS ${target}
              RUNTIME DESTINATION ${directory} COMPONENT ${component}
              LIBRARY DESTINATION ${directory} COMPONENT ${component} NAMELINK_SKIP)
      add_dependencies(metaroce_installed ${target})
    endif()
  endforeach()
endfunction()

# metaroce_install_python(DIRECTORY), as the components `python` and `torch`. Without its module,
# metaroce_torch is only in a wheel, where importing it says what was missing.
function(metaroce_install_python directory)
  if(TARGET metaroce_python)
    metaroce_install(python ${directory}/metaroce metaroce_python)
    get_target_property(files metaroce_python PACKAGE_FILES)
    install(FILES ${files} DESTINATION ${directory}/metaroce COMPONENT python)
  endif()
  if(TARGET metaroce_torch OR building_wheel)
    metaroce_install(torch ${directory}/metaroce_torch metaroce_torch)
    install(DIRECTORY lib/adapters/torch/metaroce_torch DESTINATION ${directory} COMPONENT torch
            FILES_MATCHING PATTERN *.py PATTERN py.typed PATTERN __pycache__ EXCLUDE)
  endif()
  if(TARGET metaroce_torch)
    get_property(gloo TARGET metaroce_torch PROPERTY PRIVATE_GLOO)
    install(FILES ${gloo} DESTINATION ${directory}/metaroce_torch COMPONENT torch)
    # Its licence asks for the notice to go with each copy. This is where Debian keeps it.
    install(FILES /usr/share/doc/libgloo-dev/copyright RENAME gloo-copyright OPTIONAL
            DESTINATION ${directory}/metaroce_torch COMPONENT torch)
  endif()
endfunction()

if(NOT python3)
  return()
endif()
set(python ${python3} -B)

# The script rewrites its output only when an example has changed or moved.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/*.md ${PROJECT_SOURCE_DIR}/docs/*.md)
add_custom_command(OUTPUT fragments.cc
  COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/fragments.py ${CMAKE_CURRENT_BINARY_DIR}/fragments.cc
  DEPENDS fragments.py pages.py ${pages} VERBATIM)
add_executable(docs_fragments ${CMAKE_CURRENT_BINARY_DIR}/fragments.cc)
target_include_directories(docs_fragments PRIVATE .)
target_link_libraries(docs_fragments PRIVATE metaroce_scenarios Threads::Threads)
metaroce_compile_as(docs_fragments text)
target_compile_options(docs_fragments PRIVATE -Wno-shadow -Wno-unused)
# clang-tidy runs on a tree that is not built, and would miss the source.
set_target_properties(docs_fragments PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_test(NAME Docs.FragmentsRun COMMAND docs_fragments)
add_test(NAME Docs.PagesAreTrue COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/check_pages.py)
add_test(NAME Docs.CommandsWork
         COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/check_commands.py $<TARGET_FILE:metaroce_cli>
                 $<$<BOOL:${load_drop_ins}>:--drop-ins>)
set_tests_properties(Docs.FragmentsRun Docs.PagesAreTrue Docs.CommandsWork PROPERTIES
                     LABELS unit TIMEOUT 300)

# Compiler flags for the project's own targets. None of them reaches a program that links us.

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor -Woverloaded-virtual)
# The library is position independent; without this no call between its functions is inlined.
add_compile_options(-fno-semantic-interposition)

if(METAROCE_WERROR)
  add_compile_options(-Werror)
endif()

option(METAROCE_FUZZ "Build the fuzz targets with libFuzzer, which needs Clang" OFF)
if(METAROCE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

if(METAROCE_SANITIZE)
  add_compile_options(-fsanitize=${METAROCE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${METAROCE_SANITIZE})
endif()

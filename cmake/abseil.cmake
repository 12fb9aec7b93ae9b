# Takes the abseil of a project that fetched us, or finds one.

if(NOT TARGET absl::status)
  find_package(absl REQUIRED)
  # One that was built from its main branch has no version.
  if(absl_VERSION AND absl_VERSION VERSION_LESS 20220623)
    message(FATAL_ERROR "metaroce needs abseil 20220623 or later, and found ${absl_VERSION}")
  endif()
endif()

# Since 2023, abseil's headers lay out and poison hash tables differently under AddressSanitizer.
# So they must not see the sanitizer unless the library did. It may come from the flags of a project
# that fetched us.
get_target_property(absl_imported absl::status IMPORTED)
get_target_property(absl_type absl::status TYPE)
if(NOT absl_imported OR absl_type STREQUAL INTERFACE_LIBRARY OR absl_VERSION VERSION_EQUAL 20220623)
  return()
endif()
get_target_property(absl_library absl::status LOCATION)
file(STRINGS ${absl_library} absl_sanitized REGEX __asan_init LIMIT_COUNT 1)
if(NOT absl_sanitized)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/abseil/absl/base/config.h CONTENT [[
#pragma GCC system_header
#include_next "absl/base/config.h"
#undef ABSL_HAVE_ADDRESS_SANITIZER
]])
  include_directories(BEFORE ${PROJECT_BINARY_DIR}/abseil)
endif()

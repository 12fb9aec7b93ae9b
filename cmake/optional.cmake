# The optional parts. ./run reads left-out.txt, and adds to each line how to get the part.

file(WRITE ${PROJECT_BINARY_DIR}/left-out.txt "")

# metaroce_leave_out(PART CAUSE), where PART is one word.
function(metaroce_leave_out part cause)
  message(STATUS "Leaving out ${part}: ${cause}")
  file(APPEND ${PROJECT_BINARY_DIR}/left-out.txt "${part} ${cause}\n")
  set_property(GLOBAL APPEND PROPERTY METAROCE_LEFT_OUT ${part})
endfunction()

# metaroce_find_module(NAME MODULE) makes PkgConfig::NAME, and sets NAME_FOUND.
macro(metaroce_find_module name module)
  # It may have been removed since it was last found.
  unset(${name}_FOUND CACHE)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET GLOBAL ${module})
endmacro()

foreach(directory support validity check demo devices keygen ping run sim stat validate cli)
  add_subdirectory(${directory})
endforeach()

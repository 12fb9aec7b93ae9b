foreach(directory support validity check demo devices ping run sim stat validate cli)
  add_subdirectory(${directory})
endforeach()

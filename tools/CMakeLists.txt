foreach(directory support validity check demo devices ping run stat validate cli)
  add_subdirectory(${directory})
endforeach()

# A project that is not ours. The tests copy it away from the checkout, and build it there.
cmake_minimum_required(VERSION 3.22)
project(outside LANGUAGES CXX)

if(URL)
  include(FetchContent)
  FetchContent_Declare(metaroce GIT_REPOSITORY ${URL} GIT_TAG main)
  FetchContent_MakeAvailable(metaroce)
elseif(GLOO_PROGRAM)
  find_package(metaroce 0.1 REQUIRED COMPONENTS gloo)
  add_executable(gloo_program ${GLOO_PROGRAM})
  target_link_libraries(gloo_program PRIVATE metaroce::gloo)
else()
  find_package(metaroce 0.1 REQUIRED)
endif()

if(CONTROLLER_PROGRAM)
  add_executable(controller ${CONTROLLER_PROGRAM})
  target_link_libraries(controller PRIVATE metaroce::scenarios)
endif()

add_executable(transfer transfer.cc)
target_link_libraries(transfer PRIVATE metaroce::metaroce)

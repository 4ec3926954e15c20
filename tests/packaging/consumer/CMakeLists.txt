# A user's project. It fetches latchkey from GIT_URL if that is set, and otherwise finds it.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(latchkey GIT_REPOSITORY ${GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(latchkey)
elseif(WITH_STORES)
  find_package(latchkey 0.2 REQUIRED COMPONENTS etcd redlock zookeeper)
else()
  find_package(latchkey 0.2 REQUIRED)
endif()

add_executable(core core.cpp)
target_link_libraries(core PRIVATE latchkey::latchkey)

if(WITH_STORES)
  add_executable(stores stores.cpp)
  target_link_libraries(stores
    PRIVATE latchkey::etcd latchkey::redlock latchkey::testing latchkey::zookeeper)
endif()

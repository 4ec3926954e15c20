# Today's torture worker on an installed latchkey. scripts/released.bash builds it on the release.
cmake_minimum_required(VERSION 3.25)
project(released_worker LANGUAGES CXX)

find_package(latchkey REQUIRED)
find_package(SQLite3 REQUIRED)

add_executable(torture_worker
  ../shared_state.cpp ../database.cpp ../history.cpp ../worker.cpp
  ../../support/files.cpp ../../support/hosts.cpp ../../support/socket.cpp)
target_include_directories(torture_worker PRIVATE ../..)
target_compile_definitions(torture_worker PRIVATE TORTURE_RELEASED)
target_link_libraries(torture_worker PRIVATE latchkey::latchkey SQLite::SQLite3 ${CMAKE_DL_LIBS})
install(TARGETS torture_worker)

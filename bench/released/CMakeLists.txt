# Builds threads.cpp on the released library, whose source is in RELEASED_SOURCE.
cmake_minimum_required(VERSION 3.25)
project(latchkey_released_bench CXX)

add_subdirectory(${RELEASED_SOURCE} latchkey EXCLUDE_FROM_ALL SYSTEM)
add_executable(threads threads.cpp)
target_link_libraries(threads PRIVATE latchkey::latchkey)

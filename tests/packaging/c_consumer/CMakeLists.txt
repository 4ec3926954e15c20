# A user's project in C alone.
cmake_minimum_required(VERSION 3.25)
project(c_consumer LANGUAGES C)

find_package(latchkey 0.2 REQUIRED COMPONENTS c)

add_executable(from_c from_c.c)
target_link_libraries(from_c PRIVATE latchkey::c)

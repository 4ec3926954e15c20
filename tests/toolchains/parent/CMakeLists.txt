# A project that hides its symbols in each of the usual ways, with latchkey's shared libraries and
# their tests as a subproject. `scripts/check toolchains shared` builds it.
cmake_minimum_required(VERSION 3.25)
project(parent LANGUAGES CXX)

set(BUILD_SHARED_LIBS ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
string(APPEND CMAKE_CXX_FLAGS " -fvisibility=hidden")
add_compile_options(-fvisibility=hidden)

enable_testing()
add_subdirectory(../../.. latchkey)

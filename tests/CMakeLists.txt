set(LATCHKEY_TEST_SUITES "" CACHE STRING "Directories of tests/ to build; empty for all")
set(LATCHKEY_GOOGLETEST_SOURCE "" CACHE PATH
    "GoogleTest's source, for a toolchain that can't link the installed one")

if(LATCHKEY_GOOGLETEST_SOURCE)
  block()
    set(BUILD_SHARED_LIBS OFF)
    set(INSTALL_GTEST OFF)
    set(CMAKE_POLICY_DEFAULT_CMP0063 NEW)
    set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
    string(APPEND CMAKE_CXX_FLAGS " -w")
    add_subdirectory(${LATCHKEY_GOOGLETEST_SOURCE} googletest EXCLUDE_FROM_ALL SYSTEM)
  endblock()
else()
  find_package(GTest REQUIRED)
endif()
include(GoogleTest)

# The tests' main(), and the precompiled header that they all share. The lint preset goes without
# it, and so finds a missing #include.
add_library(latchkey_test_main STATIC support/test_main.cpp)
target_link_libraries(latchkey_test_main PUBLIC latchkey::latchkey GTest::gmock GTest::gtest)
target_precompile_headers(latchkey_test_main PRIVATE
  <gmock/gmock.h> <gtest/gtest.h> <algorithm> <atomic> <chrono> <condition_variable> <deque>
  <filesystem> <functional> <future> <map> <mutex> <optional> <random> <shared_mutex> <stop_token>
  <string> <thread> <unordered_map> <variant> <vector> <latchkey/latchkey.hpp>)

# latchkey_add_test(<name> SOURCES <file>... [LIBRARIES <target>...]
#                   [LABEL <label>] [TIMEOUT <seconds>] [ONE_PROCESS])
#
# Adds the GoogleTest program <name>. It links latchkey and tests/support, and may include headers
# relative to src/ and tests/. CTest runs each case in a process of its own, several at a time, for
# at most TIMEOUT seconds (120). ONE_PROCESS makes the whole program one CTest test, for cases that
# share a server that is slow to start.
#
# Tests labelled `once` are not repeated under sanitizers. Neither are those labelled `slow`, which
# only `scripts/test --slow` runs: use it for a test that takes 25 s, or keeps a core busy for long.
#
# The CI presets compile a target's sources as one file, so names in anonymous namespaces must be
# unique within the target.
function(latchkey_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "ONE_PROCESS" "LABEL;TIMEOUT" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name}
    PRIVATE ${arg_LIBRARIES} latchkey::latchkey latchkey_support latchkey_test_main)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_precompile_headers(${name} REUSE_FROM latchkey_test_main)

  if(CMAKE_CROSSCOMPILING_EMULATOR)
    # An emulator translates the code anew in each process, which can take longer than a lease.
    set(arg_ONE_PROCESS ON)
    set(arg_TIMEOUT 600)
  elseif(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 120)
  endif()
  set(properties TIMEOUT ${arg_TIMEOUT})
  if(arg_LABEL)
    list(APPEND properties LABELS ${arg_LABEL})
  endif()
  if(arg_ONE_PROCESS)
    add_test(NAME ${name} COMMAND ${name})
    # These are the longest tests, and a cost makes CTest start them first.
    set_tests_properties(${name} PROPERTIES ${properties} COST 10)
  else()
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                         PROPERTIES ${properties})
  endif()
endfunction()

set(suites ${LATCHKEY_TEST_SUITES})
if(NOT suites)
  file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
  list(TRANSFORM suites REPLACE "/CMakeLists.txt$" "")
endif()
if(support IN_LIST suites)
  latchkey_add_test(support_test SOURCES support/support_test.cpp support/fault_proxy_test.cpp)
endif()
list(REMOVE_ITEM suites support) # The top level adds it, because the benchmark uses it too.
foreach(suite IN LISTS suites)
  add_subdirectory(${suite})
endforeach()

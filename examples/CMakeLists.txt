# Every <name>.cpp here is the program example_<name>, and links what its #include lines call for.
# With the tests on, each must also exit with 0 against private servers: it gets LATCHKEY_URL, and
# LATCHKEY_ETCD_URL, LATCHKEY_ZOOKEEPER_URL or LATCHKEY_REDLOCK_URLS (separated by commas) if it
# includes that back end.
find_package(GTest QUIET)
find_package(SQLite3 QUIET)
find_path(LATCHKEY_ASIO_INCLUDE_DIR asio.hpp)
if(LATCHKEY_ASIO_INCLUDE_DIR)
  add_library(latchkey::asio INTERFACE IMPORTED)
  target_include_directories(latchkey::asio INTERFACE ${LATCHKEY_ASIO_INCLUDE_DIR})
endif()

function(latchkey_add_example source)
  cmake_path(GET source STEM name)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} includes REGEX "^#include")

  set(libraries latchkey::latchkey Threads::Threads)
  set(store redis)
  if(includes MATCHES "<latchkey/(etcd|redlock|zookeeper)\\.hpp>")
    set(store ${CMAKE_MATCH_1})
    list(APPEND libraries latchkey::${store})
  endif()
  if(includes MATCHES "<asio")
    list(APPEND libraries latchkey::asio)
  endif()
  if(includes MATCHES "<latchkey/testing\\.hpp>")
    list(APPEND libraries latchkey::testing GTest::gtest)
  endif()
  if(includes MATCHES "<sqlite3\\.h>")
    list(APPEND libraries SQLite::SQLite3)
  endif()
  foreach(library IN LISTS libraries)
    # With the tests on, a missing library is an error instead.
    if(NOT TARGET ${library} AND NOT LATCHKEY_BUILD_TESTS)
      message(STATUS "Leaving out example_${name}, which needs ${library}")
      return()
    endif()
  endforeach()

  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE ${libraries})
  if(includes MATCHES "<asio")
    # Clang 14 can't compile a coroutine with this check of UBSan.
    target_compile_options(example_${name} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
  endif()
  if(LATCHKEY_BUILD_TESTS)
    # Only for its flags, without which GCC refuses the precompiled header.
    target_link_libraries(example_${name} PRIVATE latchkey_test_main)
    target_precompile_headers(example_${name} REUSE_FROM latchkey_test_main)
    add_test(NAME Example.${name} COMMAND run_example ${store} $<TARGET_FILE:example_${name}>)
    set_tests_properties(Example.${name} PROPERTIES TIMEOUT 120)
  endif()
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  latchkey_add_example(${source})
endforeach()

add_subdirectory(service)
if(TARGET latchkey::c)
  add_subdirectory(c)
endif()

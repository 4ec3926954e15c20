if(NOT (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_FLAGS MATCHES "-fsanitize=address"))
  # Never built: it gives clang-tidy and editors the compile commands.
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL
              etcd_fuzz.cpp reply_fuzz.cpp url_fuzz.cpp zookeeper_fuzz.cpp)
  target_include_directories(fuzz_sources PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(fuzz_sources PRIVATE latchkey::latchkey)
  set_target_properties(fuzz_sources PROPERTIES UNITY_BUILD OFF)
  return()
endif()

# Only the parsers are compiled again, with libFuzzer's instrumentation.
set(parsers base/duration.cpp base/names.cpp base/text.cpp net/url.cpp net/url_parameters.cpp
            redis/admin/inspect_reply.cpp redis/cluster/slot_map.cpp redis/commands/answers.cpp
            redis/topology/announced.cpp redis/url/config.cpp redis/url/url_tuning.cpp
            redis/wire/keys.cpp redis/wire/reply.cpp redis/wire/reply_limits.cpp
            redis/wire/server_error.cpp
            etcd/errors.cpp etcd/http_parser.cpp etcd/reply.cpp
            zookeeper/paths.cpp zookeeper/reply.cpp zookeeper/status.cpp)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/src/)
add_library(fuzz_parsers OBJECT ${parsers})
target_compile_features(fuzz_parsers PUBLIC cxx_std_20)
target_compile_options(fuzz_parsers PUBLIC -fsanitize=fuzzer-no-link)
target_include_directories(fuzz_parsers PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fuzz_parsers PUBLIC latchkey::hiredis PRIVATE nlohmann_json::nlohmann_json)

foreach(name IN ITEMS etcd reply url zookeeper)
  add_executable(${name}_fuzz ${name}_fuzz.cpp)
  target_link_libraries(${name}_fuzz PRIVATE fuzz_parsers)
  target_link_options(${name}_fuzz PRIVATE -fsanitize=fuzzer)

  # New inputs go to the first directory. It starts empty, so that one run doesn't shape the next.
  add_test(NAME Fuzz.${name} COMMAND sh -c [[rm -rf "$1" && mkdir "$1" && exec "$0" "$@"]]
    $<TARGET_FILE:${name}_fuzz> ${name}-found ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name}
    -dict=${CMAKE_CURRENT_SOURCE_DIR}/${name}.dict -seed=1 -runs=10000 -malloc_limit_mb=32)
  set_tests_properties(Fuzz.${name} PROPERTIES TIMEOUT 120)
endforeach()

find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(zookeeper_libraries "")
if(TARGET latchkey::etcd AND TARGET latchkey::redlock AND TARGET latchkey::zookeeper)
  find_library(LATCHKEY_ZOOKEEPER_C_CLIENT zookeeper_st REQUIRED) # The baseline.
  set(zookeeper_libraries latchkey::zookeeper ${LATCHKEY_ZOOKEEPER_C_CLIENT})
  add_link_options(LINKER:--wrap=send,--wrap=recv) # For scaling.cpp, which counts bytes.
else()
  list(FILTER sources EXCLUDE REGEX "/(stores|overload_etcd|scaling)\\.cpp$")
endif()

find_path(LATCHKEY_ASIO_INCLUDE_DIR asio.hpp)
if(NOT (TARGET latchkey::c AND TARGET latchkey_cli AND LATCHKEY_ASIO_INCLUDE_DIR))
  list(FILTER sources EXCLUDE REGEX "/features\\.cpp$")
endif()

add_executable(latchkey_bench ${sources})
if(sources MATCHES "/features\\.cpp")
  target_include_directories(latchkey_bench SYSTEM PRIVATE ${LATCHKEY_ASIO_INCLUDE_DIR})
  target_link_libraries(latchkey_bench PRIVATE latchkey::c)
  target_compile_definitions(latchkey_bench PRIVATE LATCHKEY_PROGRAM="$<TARGET_FILE:latchkey_cli>")
  add_dependencies(latchkey_bench latchkey_cli)
endif()
target_include_directories(latchkey_bench PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(latchkey_bench PRIVATE
  $<TARGET_NAME_IF_EXISTS:latchkey::etcd> $<TARGET_NAME_IF_EXISTS:latchkey::redlock>
  $<TARGET_NAME_IF_EXISTS:CURL::libcurl> latchkey::latchkey latchkey::testing latchkey::hiredis
  latchkey_support ${zookeeper_libraries} benchmark::benchmark_main)

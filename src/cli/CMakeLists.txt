add_executable(latchkey_cli
  arguments.cpp
  bench.cpp
  break.cpp
  command.cpp
  command_line.cpp
  command_lock.cpp
  doctor.cpp
  duration.cpp
  findings.cpp
  findings_etcd.cpp
  findings_redis.cpp
  guardian.cpp
  histogram.cpp
  main.cpp
  password_file.cpp
  report.cpp
  run.cpp
  secrets.cpp
  signals.cpp
  status.cpp
  store.cpp
  supervisor.cpp
  terminal.cpp)
set_target_properties(latchkey_cli PROPERTIES OUTPUT_NAME latchkey)
target_include_directories(latchkey_cli PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(latchkey_cli
  PRIVATE latchkey::latchkey CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads)
target_compile_definitions(latchkey_cli PRIVATE LATCHKEY_VERSION="${PROJECT_VERSION}")

foreach(store etcd redlock)
  if(TARGET latchkey::${store})
    string(TOUPPER ${store} upper)
    target_link_libraries(latchkey_cli PRIVATE latchkey::${store})
    target_compile_definitions(latchkey_cli PRIVATE LATCHKEY_CLI_${upper})
  endif()
endforeach()

if(LATCHKEY_INSTALL)
  install(TARGETS latchkey_cli)
endif()

add_executable(latchkey_cli
  arguments.cpp
  bench.cpp
  break.cpp
  command.cpp
  command_line.cpp
  command_lock.cpp
  descendants.cpp
  doctor.cpp
  duration.cpp
  findings.cpp
  findings_etcd.cpp
  findings_redis.cpp
  guardian.cpp
  handoff.cpp
  histogram.cpp
  list.cpp
  lock_report.cpp
  lock_table.cpp
  main.cpp
  password_file.cpp
  report.cpp
  run.cpp
  secrets.cpp
  signals.cpp
  status.cpp
  store.cpp
  supervisor.cpp
  terminal.cpp
  typed.cpp)
set_target_properties(latchkey_cli PROPERTIES OUTPUT_NAME latchkey)
target_include_directories(latchkey_cli PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(latchkey_cli
  PRIVATE latchkey::latchkey CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads)
target_compile_definitions(latchkey_cli PRIVATE LATCHKEY_VERSION="${PROJECT_VERSION}")

foreach(store etcd redlock zookeeper)
  if(TARGET latchkey::${store})
    string(TOUPPER ${store} upper)
    target_link_libraries(latchkey_cli PRIVATE latchkey::${store})
    target_compile_definitions(latchkey_cli PRIVATE LATCHKEY_CLI_${upper})
  endif()
endforeach()

if(LATCHKEY_INSTALL)
  install(TARGETS latchkey_cli)
  install(FILES latchkey.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES completions/latchkey.bash RENAME latchkey
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  install(FILES completions/latchkey.zsh RENAME _latchkey
          DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
  install(FILES completions/latchkey.fish
          DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
  install(FILES ${PROJECT_SOURCE_DIR}/docs/cli.md ${PROJECT_SOURCE_DIR}/docs/operations.md TYPE DOC)
endif()

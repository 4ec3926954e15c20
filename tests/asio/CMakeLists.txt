# Asio is slow to compile, so these programs are built by their tests and not with the rest.
foreach(flavour IN ITEMS asio boost_asio)
  set(name ${flavour}_test)
  add_executable(${name} EXCLUDE_FROM_ALL asio_test.cpp)
  target_link_libraries(${name} PRIVATE latchkey::latchkey latchkey_support latchkey_test_main)
  target_precompile_headers(${name} REUSE_FROM latchkey_test_main)
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)

  add_test(NAME ${name}.build COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target ${name})
  set_tests_properties(${name}.build PROPERTIES
    LABELS slow TIMEOUT 600 FIXTURES_SETUP ${name} RESOURCE_LOCK build_directory)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES LABELS slow TIMEOUT 120 FIXTURES_REQUIRED ${name})
endforeach()
target_compile_definitions(boost_asio_test PRIVATE WITH_BOOST)

# Asio is slow to compile, so these programs are built by their tests and not with the rest.
function(add_asio_program name)
  add_executable(${name} EXCLUDE_FROM_ALL asio_test.cpp)
  target_link_libraries(${name} PRIVATE latchkey::latchkey latchkey_support latchkey_test_main)
  target_precompile_headers(${name} REUSE_FROM latchkey_test_main)
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
endfunction()

foreach(flavour IN ITEMS asio boost_asio)
  set(name ${flavour}_test)
  add_asio_program(${name})
  add_test(NAME ${name}.build COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target ${name})
  set_tests_properties(${name}.build PROPERTIES
    LABELS slow TIMEOUT 600 FIXTURES_SETUP ${name} RESOURCE_LOCK build_directory)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES LABELS slow TIMEOUT 120 FIXTURES_REQUIRED ${name})
endforeach()
target_compile_definitions(boost_asio_test PRIVATE WITH_BOOST)

# scripts/check versions builds and runs the same tests on the newest releases.
set(LATCHKEY_NEWEST_ASIO_INCLUDE_DIR "" CACHE PATH "Has the newest asio/ and boost/asio/")
if(LATCHKEY_NEWEST_ASIO_INCLUDE_DIR)
  foreach(name IN ITEMS newest_asio_test newest_boost_asio_test)
    add_asio_program(${name})
    target_include_directories(${name} SYSTEM PRIVATE ${LATCHKEY_NEWEST_ASIO_INCLUDE_DIR})
    target_compile_definitions(${name} PRIVATE NEEDS_NEWER_TOKENS)
  endforeach()
  target_compile_definitions(newest_boost_asio_test PRIVATE WITH_BOOST)
endif()

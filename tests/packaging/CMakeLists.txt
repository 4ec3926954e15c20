set(with_stores OFF)
if(TARGET latchkey::etcd AND TARGET latchkey::redlock AND TARGET latchkey::zookeeper)
  set(with_stores ON)
endif()

set(environment
  CXX=${CMAKE_CXX_COMPILER}
  CMAKE=${CMAKE_COMMAND}
  SOURCE_DIR=${PROJECT_SOURCE_DIR}
  BUILD_DIR=${PROJECT_BINARY_DIR}
  LIBDIR=${CMAKE_INSTALL_LIBDIR}
  RUN_EXAMPLE=$<TARGET_FILE:run_example>
  WITH_STORES=${with_stores})
foreach(case IN ITEMS Installed FetchedStatic FetchedShared OnlyHiredis)
  add_test(NAME Packaging.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${case})
  set_tests_properties(Packaging.${case} PROPERTIES
    ENVIRONMENT "${environment}" LABELS slow TIMEOUT 600 PROCESSORS 2)
endforeach()

# Never built: it gives clang-tidy and editors the consumer's compile commands.
add_library(packaging_consumer OBJECT EXCLUDE_FROM_ALL consumer/core.cpp first_call.cpp)
if(with_stores)
  target_sources(packaging_consumer PRIVATE consumer/stores.cpp)
endif()
target_link_libraries(packaging_consumer PRIVATE latchkey::latchkey)
set_target_properties(packaging_consumer PROPERTIES UNITY_BUILD OFF)

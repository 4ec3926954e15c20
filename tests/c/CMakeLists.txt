if(NOT TARGET latchkey::c)
  return()
endif()

add_executable(c99_test c99_test.c)
set_target_properties(c99_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)

add_executable(cxx11_test cxx11_test.cpp)
set_target_properties(cxx11_test PROPERTIES CXX_STANDARD 11)
target_compile_options(cxx11_test PRIVATE -fno-exceptions -fno-rtti)

foreach(test IN ITEMS c99 cxx11)
  target_link_libraries(${test}_test PRIVATE latchkey::c Threads::Threads)
  add_test(NAME CApi.${test} COMMAND run_example redis $<TARGET_FILE:${test}_test>)
endforeach()

# Debian's python3-redis is for /usr/bin/python3, which need not be the first on the path.
find_program(LATCHKEY_PYTHON python3 HINTS /usr/bin)

# Labelled `once`, since Python can't load a library that was built with a sanitizer.
function(latchkey_add_ctypes_test name script)
  if(BUILD_SHARED_LIBS)
    set(library latchkey_c)
  elseif(TARGET latchkey_c_shared)
    set(library latchkey_c_shared)
  else()
    return()
  endif()
  add_test(NAME ${name} COMMAND run_example redis ${LATCHKEY_PYTHON} ${script})
  set_tests_properties(${name} PROPERTIES
    LABELS once ENVIRONMENT LATCHKEY_LIBRARY=$<TARGET_FILE:${library}>)
endfunction()

latchkey_add_ctypes_test(CApi.ctypes ${CMAKE_CURRENT_SOURCE_DIR}/ctypes_test.py)

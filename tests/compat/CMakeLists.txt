latchkey_add_test(compat_test SOURCES format_test.cpp peers_test.cpp)
set_target_properties(compat_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# Debian's python3-redis is for /usr/bin/python3, which need not be the first on the path.
find_program(LATCHKEY_PYTHON python3 HINTS /usr/bin)
target_compile_definitions(compat_test PRIVATE
  PYTHON="${LATCHKEY_PYTHON}" REDIS_PY_LOCK="${CMAKE_CURRENT_SOURCE_DIR}/redis_py_lock.py"
  REDIS_PY_CONTENDER="${CMAKE_CURRENT_SOURCE_DIR}/redis_py_contender.py")

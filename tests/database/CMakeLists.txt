find_package(SQLite3 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(MARIADB REQUIRED IMPORTED_TARGET libmariadb)
pkg_check_modules(LIBPQ REQUIRED IMPORTED_TARGET libpq)

# Debian keeps PostgreSQL's server programs out of PATH.
file(GLOB postgres_versions /usr/lib/postgresql/*/bin)
find_program(LATCHKEY_INITDB initdb HINTS ${postgres_versions} REQUIRED)
cmake_path(GET LATCHKEY_INITDB PARENT_PATH postgres_bin)

latchkey_add_test(database_test SOURCES database_test.cpp databases.cpp postgres.cpp transfer_test.cpp
                  LIBRARIES SQLite::SQLite3 PkgConfig::MARIADB PkgConfig::LIBPQ LABEL once ONE_PROCESS)
target_compile_definitions(database_test PRIVATE
  PAGE="${PROJECT_SOURCE_DIR}/docs/recipes.md" POSTGRES_BIN="${postgres_bin}")

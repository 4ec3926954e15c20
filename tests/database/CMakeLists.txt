find_package(SQLite3 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(MARIADB REQUIRED IMPORTED_TARGET libmariadb)

latchkey_add_test(database_test SOURCES database_test.cpp databases.cpp
                  LIBRARIES SQLite::SQLite3 PkgConfig::MARIADB LABEL once ONE_PROCESS)
target_compile_definitions(database_test PRIVATE PAGE="${PROJECT_SOURCE_DIR}/docs/database.md")

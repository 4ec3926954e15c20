include_guard(GLOBAL)

# latchkey_add_contract_test(<name> SOURCES <file>... [<option of latchkey_add_test>...])
#
# Adds a test program that runs the contract suite on the store that its sources instantiate it with:
# see suite.hpp. The program may have tests of its own too.
function(latchkey_add_contract_test name)
  latchkey_add_test(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE latchkey_contract)
endfunction()

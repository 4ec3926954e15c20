#include "hidden_library.hpp"

#include <latchkey/fence.hpp>

void set_from_hidden_library(const latchkey::Client& client, const char* name, const char* value,
                             std::int64_t fence) {
  latchkey::fenced_set(client, name, value, fence);
}

#include "excludes.hpp"

int main() {
  return excludes(latchkey::Client{setting("LATCHKEY_URL")}) ? 0 : 1;
}

// Prints whether a client can be made, for scripts/check versions. It doesn't connect.

#include <iostream>

#include <latchkey/client.hpp>
#include <latchkey/error.hpp>

int main() {
  try {
    const latchkey::Client client{"rediss://db.invalid"};
    std::cout << "accepted\n";
  } catch (const latchkey::Error& error) {
    std::cout << error.what() << '\n';
  }
}

#pragma once

#include <string>
#include <vector>

#include "support/files.hpp"

namespace support {

/// Host names that a test controls. While one exists, getaddrinfo answers every name that ends in
/// ".test" from it, in this process and in children that link tests/support. No such name ever
/// reaches the system's resolver. Make at most one, before any thread that resolves.
class Hosts {
 public:
  Hosts();

  /// Each address is "127.0.0.1:<port>". Its port replaces the one that is asked for, so that any
  /// server or proxy can stand behind the name. With none, the name is unknown.
  void set(const std::string& name, const std::vector<std::string>& addresses) const;
  /// Lookups of the name block until the next set().
  void hang(const std::string& name) const;

 private:
  void replace(const std::string& name, const std::string& text) const;

  TempDir dir_;
};

}  // namespace support

#pragma once

#include <string>

#include "support/files.hpp"

namespace support {

/// Paths of PEM files.
struct KeyPair {
  std::string certificate = {};
  std::string key = {};
};

/// A new certificate authority, made with the openssl program. Its certificates have no common
/// name, and are good for both servers and clients. Not thread-safe.
class Certificates {
 public:
  Certificates();
  /// An intermediate authority, which `issuer` has signed.
  explicit Certificates(const Certificates* issuer);

  /// The path of the authority's own certificate.
  const std::string& ca() const { return authority_.certificate; }
  /// Valid for localhost, 127.0.0.1 and ::1.
  const KeyPair& server() const { return server_; }
  const KeyPair& client() const { return client_; }
  /// Signs a certificate for other names, written as "DNS:a.example,IP:127.0.0.1".
  KeyPair issue(const std::string& alternative_names);

 private:
  TempDir dir_;
  int issued_ = 0;
  KeyPair authority_;
  KeyPair server_;
  KeyPair client_;
};

}  // namespace support

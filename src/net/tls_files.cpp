#include "net/tls_files.hpp"

#include <filesystem>
#include <fstream>

#include <latchkey/detail/base/limits.hpp>

namespace latchkey::detail {
namespace {

std::string fault_in_pem(TlsFile kind, std::string_view text, const std::string& reason) {
  const auto has = [text](std::string_view part) {
    return text.find(part) != std::string_view::npos;
  };
  const bool key = kind == TlsFile::key;
  if (text.empty()) return "the file is empty";
  if (!has("-----BEGIN ")) {
    constexpr char der_sequence = 0x30;
    if (text.front() != der_sequence) return "it is not PEM, which is text with a -----BEGIN line";
    return std::string{"it is DER or PKCS #12, and must be PEM; convert it with `openssl "} +
           (key ? "pkey" : "x509") + " -inform der` or `openssl pkcs12 -nodes`";
  }
  if (key && !has("PRIVATE KEY-----")) {
    return "it has no private key; name the key's file in tls.key_file (ssl_keyfile)";
  }
  if (key && (has("ENCRYPTED PRIVATE KEY-----") || has("Proc-Type: 4,ENCRYPTED"))) {
    return "it is encrypted, and latchkey takes no pass phrase; decrypt it with `openssl pkey`";
  }
  if (!key && !has("CERTIFICATE-----")) return "it has no certificate; are two files swapped?";
  return "OpenSSL refuses its contents (" + reason + "); is it whole, with its line breaks?";
}

}  // namespace

void reject_tls_file(TlsFile kind, const std::string& path, const std::string& reason) {
  const auto [name, setting] =
      kind == TlsFile::authorities   ? std::pair{"CA file", "tls.ca_file (ssl_ca_certs)"}
      : kind == TlsFile::certificate ? std::pair{"certificate", "tls.cert_file (ssl_certfile)"}
                                     : std::pair{"key", "tls.key_file (ssl_keyfile)"};
  const std::string start = std::string{"cannot use the TLS "} + name + ' ';

  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (!std::filesystem::exists(status)) {
    const bool pem = path.find("-----BEGIN") != std::string::npos;
    reject(start + "in " + setting + ": " +
           (pem ? "that is PEM text; save it in a file, and give the file's path" : reason));
  }

  std::string cause = reason;
  if (std::filesystem::is_directory(status)) {
    cause = "it is a directory; name one PEM file";
  } else if (std::filesystem::is_regular_file(status)) {  // A pipe can't be read again.
    std::ifstream file{path, std::ios::binary};
    if (file) {
      std::string text(std::size_t{1} << 20U, '\0');
      file.read(text.data(), static_cast<std::streamsize>(text.size()));
      text.resize(static_cast<std::size_t>(file.gcount()));
      cause = fault_in_pem(kind, text, reason);
    }
  }
  reject(start + quote(path) + ": " + cause);
}

}  // namespace latchkey::detail

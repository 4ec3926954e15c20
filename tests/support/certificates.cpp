#include "support/certificates.hpp"

#include <stdexcept>
#include <vector>

#include "support/process.hpp"

namespace support {
namespace {

KeyPair make_certificate(const std::string& stem, const std::vector<std::string>& details) {
  KeyPair files{stem + ".crt", stem + ".key"};
  std::vector<std::string> argv{"openssl", "req", "-x509", "-config", "/dev/null", "-days", "2"};
  argv.insert(argv.end(), {"-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"});
  argv.insert(argv.end(), {"-out", files.certificate, "-keyout", files.key});
  argv.insert(argv.end(), details.begin(), details.end());
  const Finished openssl = run(argv);
  if (openssl.status != 0) throw std::runtime_error("openssl failed: " + openssl.err);
  return files;
}

KeyPair make_authority(const std::string& stem, const KeyPair* issuer) {
  std::vector<std::string> details{
      "-subj",   issuer != nullptr ? "/O=latchkey test intermediate" : "/O=latchkey test authority",
      "-addext", "basicConstraints=critical,CA:TRUE",
      "-addext", "keyUsage=critical,keyCertSign"};
  if (issuer != nullptr) {
    details.insert(details.end(), {"-CA", issuer->certificate, "-CAkey", issuer->key});
  }
  return make_certificate(stem, details);
}

}  // namespace

Certificates::Certificates() : Certificates{nullptr} {}

Certificates::Certificates(const Certificates* issuer)
    : authority_{make_authority(dir_.file("ca"),
                                issuer != nullptr ? &issuer->authority_ : nullptr)},
      server_{issue("DNS:localhost,IP:127.0.0.1,IP:::1")},
      client_{issue("DNS:client.invalid")} {}

KeyPair Certificates::issue(const std::string& alternative_names) {
  return make_certificate(dir_.file(std::to_string(++issued_)),
                          {"-subj", "/O=latchkey test", "-CA", authority_.certificate, "-CAkey",
                           authority_.key, "-addext", "subjectAltName=" + alternative_names,
                           "-addext", "extendedKeyUsage=serverAuth,clientAuth"});
}

}  // namespace support

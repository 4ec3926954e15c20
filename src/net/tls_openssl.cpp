#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include <latchkey/detail/base/limits.hpp>

#include "net/tls.hpp"
#include "net/tls_files.hpp"
#include "platform/os.hpp"

namespace latchkey::detail {
namespace {

/// The oldest queued error's reason. Leaves this thread's queue empty, since the host shares it.
std::string take_reason() {
  const unsigned long code = ERR_peek_error();
  const char* reason = ERR_reason_error_string(code);
  ERR_clear_error();
  if (ERR_GET_LIB(code) == ERR_LIB_SYS) return errno_text(ERR_GET_REASON(code));
  return reason != nullptr ? reason : "unknown error";
}

/// DNS allows a final dot; certificates and SNI don't.
std::string without_final_dot(std::string host) {
  if (host.ends_with('.')) host.pop_back();
  return host;
}

class OpenSslSession final : public TlsSession {
 public:
  OpenSslSession(SSL_CTX* context, const std::string& host, std::vector<std::string> url_hosts)
      : ssl_{SSL_new(context), SSL_free}, url_hosts_{std::move(url_hosts)} {
    if (!ssl_ || in_ == nullptr || out_ == nullptr) throw std::bad_alloc{};
    SSL_set_bio(ssl_.get(), in_, out_);
    SSL_set_ex_data(ssl_.get(), 0, this);
    SSL_set_verify(ssl_.get(), SSL_get_verify_mode(ssl_.get()), accept_url_host);
    SSL_set_connect_state(ssl_.get());
    SSL_set_hostflags(ssl_.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl_.get()), host.c_str()) != 1) {
      named_ = !host.empty() && SSL_set1_host(ssl_.get(), host.c_str()) == 1;
      std::string name = host;
      SSL_ctrl(ssl_.get(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, name.data());
    }
    ERR_clear_error();
  }

  std::optional<Fault> decrypt(std::string_view wire, std::string& plain) override {
    ERR_clear_error();
    BIO_write(in_, wire.data(), static_cast<int>(wire.size()));
    std::array<char, 16384> buffer;  // NOLINT(*-member-init): written before it is read.
    std::size_t count = 0;
    while (SSL_read_ex(ssl_.get(), buffer.data(), buffer.size(), &count) == 1) {
      plain.append(buffer.data(), count);
    }
    return failure(0);
  }

  std::optional<Fault> encrypt(std::string& plain, std::string& wire) override {
    if (!named_) return Fault{Errc::denied, "the server has no name to verify its certificate by"};
    ERR_clear_error();
    int result = SSL_do_handshake(ssl_.get());
    // A record at a time, because OpenSSL's buffer never shrinks.
    constexpr std::size_t record_size = 16384;
    std::size_t taken = 0;
    while (result == 1 && taken < plain.size()) {
      std::size_t count = 0;
      result = SSL_write_ex(ssl_.get(), plain.data() + taken,
                            std::min(plain.size() - taken, record_size), &count);
      taken += count;
      if (result == 1) take_output(wire);
    }
    plain.erase(0, taken);
    if (auto fault = result == 1 ? std::nullopt : failure(result)) return fault;
    take_output(wire);
    return std::nullopt;
  }

 private:
  void take_output(std::string& wire) {
    const std::size_t before = wire.size();
    wire.resize(before + BIO_ctrl_pending(out_));
    std::size_t count = 0;
    BIO_read_ex(out_, wire.data() + before, wire.size() - before, &count);
  }

  /// OpenSSL's verify callback. It overrules only a mismatch of the IP address.
  static int accept_url_host(int accepted, X509_STORE_CTX* store) {
    if (accepted == 1 || X509_STORE_CTX_get_error(store) != X509_V_ERR_IP_ADDRESS_MISMATCH) {
      return accepted;
    }
    const auto* ssl = static_cast<const SSL*>(
        X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx()));
    const auto& hosts = static_cast<const OpenSslSession*>(SSL_get_ex_data(ssl, 0))->url_hosts_;
    const auto certified = [store](const std::string& host) {
      return X509_check_host(X509_STORE_CTX_get0_cert(store), without_final_dot(host).c_str(), 0,
                             X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS, nullptr) == 1;
    };
    if (std::none_of(hosts.begin(), hosts.end(), certified)) return 0;
    X509_STORE_CTX_set_error(store, X509_V_OK);
    return 1;
  }

  [[nodiscard]] std::optional<Fault> failure(int result) const {
    const int error = SSL_get_error(ssl_.get(), result);
    if (error == SSL_ERROR_WANT_READ) return std::nullopt;
    if (error == SSL_ERROR_ZERO_RETURN) return outage("the server closed the connection");

    const int reason = ERR_GET_REASON(ERR_peek_error());
    const std::string text = take_reason();
    if (reason == SSL_R_CERTIFICATE_VERIFY_FAILED) {
      return Fault{Errc::denied,
                   std::string{"the server's certificate was not accepted: "} +
                       X509_verify_cert_error_string(SSL_get_verify_result(ssl_.get())) +
                       "; see tls.ca_file (ssl_ca_certs) and tls.server_name (ssl_server_name)"};
    }
    if (reason == SSL_R_TLSV1_ALERT_PROTOCOL_VERSION || reason == SSL_R_UNSUPPORTED_PROTOCOL) {
      return Fault{Errc::denied,
                   "the server has no TLS version that is allowed here; the lowest is 1.2, or "
                   "MinProtocol in OpenSSL's configuration"};
    }
    if (reason > SSL_AD_REASON_OFFSET && reason != SSL_R_TLSV1_ALERT_INTERNAL_ERROR) {
      return Fault{Errc::denied, "the server refused the TLS connection (" + text +
                                     "); it may need a client certificate that it trusts"};
    }
    const bool never_spoke_tls =
        SSL_is_init_finished(ssl_.get()) == 0 && reason == SSL_R_WRONG_VERSION_NUMBER;
    return Fault{Errc::unavailable,
                 "TLS failed: " + text + (never_spoke_tls ? "; is this port for TLS?" : ""),
                 !never_spoke_tls};
  }

  std::unique_ptr<SSL, void (*)(SSL*)> ssl_;
  std::vector<std::string> url_hosts_;
  BIO* in_ = BIO_new(BIO_s_mem());  // Both are owned by ssl_.
  BIO* out_ = BIO_new(BIO_s_mem());
  bool named_ = true;
};

/// The options with absolute paths, for a process that changes its directory later.
TlsOptions with_absolute_paths(TlsOptions options) {
  for (std::string* file : {&options.ca_file, &options.cert_file, &options.key_file}) {
    std::error_code ignored;
    if (!file->empty()) *file = std::filesystem::absolute(*file, ignored);
  }
  return options;
}

auto modification_times(const TlsOptions& options) {
  std::error_code ignored;
  return std::array{std::filesystem::last_write_time(options.ca_file, ignored),
                    std::filesystem::last_write_time(options.cert_file, ignored),
                    std::filesystem::last_write_time(options.key_file, ignored)};
}

class OpenSslContext final : public TlsContext {
 public:
  OpenSslContext(const TlsOptions& options, std::vector<std::string> url_hosts)
      : context_{SSL_CTX_new(TLS_client_method()), SSL_CTX_free},
        options_{with_absolute_paths(options)},
        url_hosts_{std::move(url_hosts)} {
    SSL_CTX* context = context_.get();
    if (context == nullptr) throw Error{Errc::unsupported, "cannot set up TLS: " + take_reason()};
    // OpenSSL's configuration may have set a higher one.
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION) {
      SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    }
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_verify(context, options.verify ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, nullptr);
    // Otherwise OpenSSL would ask for an encrypted key's pass phrase on the terminal.
    SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });

    trust(options.ca_file);
    if (!options.cert_file.empty()) identify(options.cert_file, options.key_file);
  }

  [[nodiscard]] std::unique_ptr<TlsSession> connect(const std::string& host) const override {
    const bool renamed = !options_.server_name.empty();
    return std::make_unique<OpenSslSession>(
        context_.get(), without_final_dot(renamed ? options_.server_name : host),
        renamed ? std::vector<std::string>{} : url_hosts_);
  }

  [[nodiscard]] std::shared_ptr<const TlsContext> reload() const override {
    if (modification_times(options_) == modified_) return nullptr;
    try {
      return std::make_shared<const OpenSslContext>(options_, url_hosts_);
    } catch (const Error&) {
      return nullptr;
    }
  }

 private:
  void trust(const std::string& ca_file) {
    SSL_CTX* context = context_.get();
    if (ca_file.empty()) {
      if (SSL_CTX_set_default_verify_paths(context) != 1) throw std::bad_alloc{};
      return;
    }
    if (SSL_CTX_load_verify_locations(context, ca_file.c_str(), nullptr) != 1) {
      reject_tls_file(TlsFile::authorities, ca_file, take_reason());
    }
    // Whatever is in the file is trusted, whether or not it is a root.
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
  }

  void identify(const std::string& cert_file, const std::string& key_file) {
    SSL_CTX* context = context_.get();
    if (SSL_CTX_use_certificate_chain_file(context, cert_file.c_str()) != 1) {
      reject_tls_file(TlsFile::certificate, cert_file, take_reason());
    }
    const std::string& key = key_file.empty() ? cert_file : key_file;
    if (SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM) != 1 &&
        ERR_GET_LIB(ERR_peek_error()) != ERR_LIB_X509) {
      reject_tls_file(TlsFile::key, key, take_reason());
    }
    // A mismatch fails above if the key is of the certificate's type, and otherwise only here.
    const bool matches = SSL_CTX_check_private_key(context) == 1;
    ERR_clear_error();
    if (!matches) {
      reject("cannot use the TLS key " + quote(key) +
             ": it doesn't match the first certificate in " + quote(cert_file) +
             "; give that certificate's key, and put its issuers after it");
    }
  }

  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context_;
  TlsOptions options_;
  std::vector<std::string> url_hosts_;
  std::array<std::filesystem::file_time_type, 3> modified_ = modification_times(options_);
};

/// Major versions have the same function names, but other constants and error codes.
void check_openssl() {
  constexpr int major_shift = 28;
  if (OpenSSL_version_num() >> major_shift == OPENSSL_VERSION_NUMBER >> major_shift) return;
  throw Error{Errc::unsupported, std::string{"this latchkey was compiled for " OPENSSL_VERSION_TEXT
                                             ", but the program is linked with "} +
                                     OpenSSL_version(OPENSSL_VERSION) +
                                     "; link the same major version, or rebuild latchkey"};
}

}  // namespace

std::shared_ptr<const TlsContext> TlsContext::create(const TlsOptions& options,
                                                     std::vector<std::string> url_hosts) {
  check_openssl();
  // Releases and renewals may still be using OpenSSL while exit handlers run.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_LOAD_SSL_STRINGS, nullptr);
  ERR_clear_error();
  return std::make_shared<const OpenSslContext>(options, std::move(url_hosts));
}

}  // namespace latchkey::detail

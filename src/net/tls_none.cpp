#include "net/tls.hpp"

namespace latchkey::detail {

std::shared_ptr<const TlsContext> TlsContext::create(const TlsOptions& /*options*/,
                                                     std::vector<std::string> /*url_hosts*/) {
  throw Error{Errc::unsupported,
              "this latchkey was built without TLS; install OpenSSL and set LATCHKEY_WITH_TLS=ON"};
}

}  // namespace latchkey::detail

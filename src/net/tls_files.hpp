#pragma once

#include <string>

namespace latchkey::detail {

enum class TlsFile { authorities, certificate, key };

/// Throws `invalid_argument` with the cause and the remedy, for a file that OpenSSL has refused
/// with `reason`. A path is shown only if it exists, since it may be a key or its pass phrase.
[[noreturn]] void reject_tls_file(TlsFile kind, const std::string& path, const std::string& reason);

}  // namespace latchkey::detail

#include "support/files.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "support/socket.hpp"

namespace support {

TempDir::TempDir() : path_{std::filesystem::temp_directory_path() / "latchkey-XXXXXX"} {
  if (::mkdtemp(path_.data()) == nullptr) throw_errno("create " + path_);
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string read_file(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream{path, std::ios::binary}.rdbuf();
  return bytes.str();
}

void write_file(const std::string& path, std::string_view bytes) {
  std::ofstream file{path, std::ios::binary};
  if (!(file << bytes << std::flush)) throw_errno("write " + path);
}

}  // namespace support

#pragma once

#include <string>
#include <string_view>

namespace support {

/// A new, empty directory, removed with its contents by the destructor.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const std::string& path() const { return path_; }
  /// The path of `name` inside the directory. Creates nothing.
  std::string file(std::string_view name) const { return path_ + '/' + std::string{name}; }

 private:
  std::string path_;
};

/// The file's bytes; empty if it does not exist.
std::string read_file(const std::string& path);
/// Creates or replaces the file, or throws.
void write_file(const std::string& path, std::string_view bytes);

}  // namespace support

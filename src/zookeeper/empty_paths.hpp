#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>

#include "zookeeper/session.hpp"

namespace latchkey::detail::zookeeper {

/// Deletes the containers that this client has made and is done with, since the leader removes
/// only so many a minute. The newest are left to it, so that a name in use keeps its path.
class EmptyPaths {
 public:
  explicit EmptyPaths(Session& session) : session_{session} {}

  /// `created` is the zxid at which the client made it.
  void add(std::string path, std::int64_t created);

 private:
  struct Path {
    std::string text;
    std::int64_t created;
  };

  void remove(const Path& path);

  Session& session_;
  std::deque<Path> kept_;
  std::size_t bytes_ = 0;
};

}  // namespace latchkey::detail::zookeeper

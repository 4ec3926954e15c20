#pragma once

#include <cstddef>
#include <string>

namespace latchkey::detail {

/// A connection keeps no more than this for a buffer that it isn't using.
inline constexpr std::size_t kept_buffer_size = std::size_t{256} * 1024;

/// Gives back the memory that a large message has left behind.
inline void shrink(std::string& buffer) {
  if (buffer.capacity() > kept_buffer_size && buffer.size() < kept_buffer_size / 16) {
    buffer.shrink_to_fit();
  }
}

}  // namespace latchkey::detail

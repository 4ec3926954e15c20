#include "torture/board.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace torture {

static_assert(std::atomic<Time>::is_always_lock_free);

std::shared_ptr<Board> map_board(const std::string& dir) {
  const support::Fd file{::open((dir + "/board").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)};
  if (!file || ::ftruncate(file.get(), sizeof(Board)) != 0) support::throw_errno("open the board");
  void* memory = ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) support::throw_errno("map the board");
  return {static_cast<Board*>(memory), [](Board* board) { ::munmap(board, sizeof(Board)); }};
}

}  // namespace torture

#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "redis/wire/command.hpp"
#include "redis/wire/keys.hpp"
#include "redis/wire/reply.hpp"

namespace latchkey::detail::redis {

/// Says that a script call may be merged with others of its kind.
struct Batching {
  /// The script that takes the keys of all, and then the arguments of all. Null: it goes alone.
  const Script* script = nullptr;
  /// The call is a fenced acquire. In a batch it is a `SET NX`, and `script` only makes the fences.
  bool fenced_acquire = false;
  Slot slot = 0;  ///< Only calls with the same one are merged.
};

/// Holds a connection's requests until its next write, and merges those that can share a script
/// call: starting a script costs Redis more than a lock's own commands do.
///
/// A merged script does only the simple case, for a lock that it sees holding the caller's value.
/// Any other request is then sent alone, and so gets its own hand-over or error. That is also why a
/// proxy that shards by the first key can't make a batch do harm.
class Batcher {
 public:
  /// An error reply is a Reply here.
  using Handler = std::function<void(const Result<Reply>&)>;

  class Owner {
   public:
    /// Puts a command on the wire. It stands for so many requests.
    virtual void transmit(const Command& command, Handler handler, std::size_t requests) = 0;
    /// Sends a request anew, alone.
    virtual void resend(const Command& command, Handler handler) = 0;

   protected:
    ~Owner() = default;
  };

  /// Requests in one script call.
  static constexpr std::size_t max_batch = 64;

  explicit Batcher(Owner& owner) : owner_{owner} {}

  [[nodiscard]] bool empty() const { return held_.empty(); }
  void add(const Command& command, Handler handler, Batching batching);
  /// Transmits all in order, except that a batch goes in the place of its first request.
  void flush();
  /// For a connection that has closed: gives the handlers of what was not transmitted.
  std::vector<Handler> reset();

 private:
  struct Held {
    Command command;
    Handler handler;  // Empty once it has been passed on.
    Batching batching;
  };
  using Batch = std::shared_ptr<std::vector<Held>>;

  Batch take_batch(std::size_t first);
  void transmit_merged(const Batch& batch);
  void transmit_acquires(const Batch& batch);
  void transmit_script(const Batch& batch, Handler handler);
  void on_merged_reply(const Batch& batch, const Result<Reply>& result);
  void on_fences(const Batch& batch, const Result<Reply>& result);
  std::optional<Fault> note_error(std::string_view error);

  Owner& owner_;
  std::vector<Held> held_;
  std::vector<std::string_view> words_;
  std::vector<std::string_view> keys_;
  std::vector<std::string_view> arguments_;
  std::set<const Script*> script_loaded_;
  bool refused_ = false;  // This server, or this user's ACL, takes no batches.
};

}  // namespace latchkey::detail::redis

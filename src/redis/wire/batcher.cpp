#include "redis/wire/batcher.hpp"

#include <algorithm>
#include <utility>

#include "redis/wire/server_error.hpp"

namespace latchkey::detail::redis {
namespace {

/// Longer names and owners go alone, so that a batch is bounded in bytes too.
constexpr std::size_t max_merged_size = 2048;
/// How far apart two requests may be and still be merged. It keeps the search linear.
constexpr std::size_t max_distance = 4 * Batcher::max_batch;
/// In an EVALSHA, after the command, the hash and the number of keys.
constexpr std::ptrdiff_t first_key_word = 3;

}  // namespace

void Batcher::add(const Command& command, Handler handler, Batching batching) {
  if (refused_ || command.size() > max_merged_size) batching = {};
  if (batching.script == nullptr && held_.empty()) {
    return owner_.transmit(command, std::move(handler), 1);
  }
  held_.push_back({command, std::move(handler), batching});
}

void Batcher::flush() {
  for (std::size_t index = 0; index < held_.size(); ++index) {
    Held& request = held_[index];
    if (!request.handler) continue;
    if (const Batch batch = take_batch(index); !batch) {
      owner_.transmit(request.command, std::move(request.handler), 1);
    } else if (batch->front().batching.fenced_acquire) {
      transmit_acquires(batch);
    } else {
      transmit_merged(batch);
    }
  }
  held_.clear();
}

std::vector<Batcher::Handler> Batcher::reset() {
  std::vector<Handler> handlers;
  for (Held& request : std::exchange(held_, {})) handlers.push_back(std::move(request.handler));
  script_loaded_.clear();
  refused_ = false;
  return handlers;
}

// Null if nothing can go with the first. An acquire passes no other request: that could be the
// release of the same lock.
Batcher::Batch Batcher::take_batch(std::size_t first) {
  const Batching wanted = held_[first].batching;
  if (wanted.script == nullptr) return nullptr;
  Batch batch;
  const auto take = [&batch](Held& request) {
    batch->push_back(
        {std::move(request.command), std::exchange(request.handler, nullptr), request.batching});
  };
  const std::size_t end = std::min(held_.size(), first + max_distance);
  for (std::size_t index = first + 1; index < end; ++index) {
    Held& other = held_[index];
    if (!other.handler) continue;
    if (other.batching.script != wanted.script && wanted.fenced_acquire) break;
    if (other.batching.script != wanted.script || other.batching.slot != wanted.slot) continue;
    if (!batch) {
      batch = std::make_shared<std::vector<Held>>();
      batch->reserve(std::min(max_batch, end - first));
      take(held_[first]);
    }
    take(other);
    if (batch->size() == max_batch) break;
  }
  return batch;
}

void Batcher::transmit_merged(const Batch& batch) {
  for (const Held& request : *batch) {
    words_.clear();
    request.command.append_words(words_);
    const auto keys = words_.begin() + first_key_word;
    const auto arguments = keys + (words_[2].front() - '0');
    keys_.insert(keys_.end(), keys, arguments);
    arguments_.insert(arguments_.end(), arguments, words_.end());
  }
  transmit_script(batch,
                  [this, batch](const Result<Reply>& result) { on_merged_reply(batch, result); });
}

// Each lock is taken by a SET of its own, which any proxy sends to the right server.
void Batcher::transmit_acquires(const Batch& batch) {
  for (Held& request : *batch) {
    words_.clear();
    request.command.append_words(words_);
    enum Word : std::uint8_t { key = first_key_word, queue, counter, value, ttl };
    keys_.insert(keys_.end(), {words_[key], words_[counter]});
    arguments_.push_back(words_[value]);
    const auto on_set = [batch, &request](const Result<Reply>& result) {
      const Reply* reply = std::get_if<Reply>(&result);
      if (!request.handler || (reply != nullptr && reply->text() == "OK")) return;
      std::exchange(request.handler, nullptr)(result);
    };
    owner_.transmit({"SET", words_[key], words_[value], "NX", "PX", words_[ttl]}, on_set, 0);
  }
  transmit_script(batch, [this, batch](const Result<Reply>& result) { on_fences(batch, result); });
}

void Batcher::transmit_script(const Batch& batch, Handler handler) {
  const Script& script = *batch->front().batching.script;
  Command command{script, Command::Words{keys_}, Command::Words{arguments_}};
  keys_.clear();
  arguments_.clear();
  if (script_loaded_.insert(&script).second) command.inline_script();
  owner_.transmit(command, std::move(handler), batch->size());
}

void Batcher::on_merged_reply(const Batch& batch, const Result<Reply>& result) {
  const Reply* reply = std::get_if<Reply>(&result);
  const auto error = reply != nullptr ? reply->error() : std::nullopt;
  if (const auto fault = error ? note_error(*error) : std::nullopt) {
    for (const Held& request : *batch) request.handler(*fault);
    return;
  }
  for (std::size_t index = 0; index < batch->size(); ++index) {
    Held& request = (*batch)[index];
    if (reply == nullptr || (!error && reply->size() != batch->size())) {
      request.handler(result);
    } else if ((*reply)[index].integer() == 1) {
      request.handler((*reply)[index]);
    } else {
      owner_.resend(request.command, std::move(request.handler));
    }
  }
}

// A lock that has no fence yet is still taken. Its caller's retry makes one, or else releases it.
void Batcher::on_fences(const Batch& batch, const Result<Reply>& result) {
  const Reply* reply = std::get_if<Reply>(&result);
  const auto error = reply != nullptr ? reply->error() : std::nullopt;
  if (error) note_error(*error);
  for (std::size_t index = 0; index < batch->size(); ++index) {
    const Handler handler = std::exchange((*batch)[index].handler, nullptr);
    if (!handler) continue;
    if (reply == nullptr) {
      handler(result);
    } else if ((*reply)[index].integer() > 0) {
      handler((*reply)[index]);
    } else {
      refused_ = refused_ || !error;  // Probably a proxy that shards.
      handler(outage("the lock was taken, but its fence was not made", true));
    }
  }
}

// Gives a fault only if the script may have run all the same, as it may behind a proxy.
std::optional<Fault> Batcher::note_error(std::string_view error) {
  using Kind = ServerError::Kind;
  ServerError parsed = ServerError::parse(error);
  script_loaded_.clear();
  if (parsed.forbidden() || parsed.kind == Kind::cross_slot ||
      (parsed.fault.code == Errc::refused && parsed.fault.may_have_run)) {
    refused_ = true;
  }
  if (!parsed.fault.transient || !parsed.fault.may_have_run) return std::nullopt;
  return std::move(parsed.fault);
}

}  // namespace latchkey::detail::redis

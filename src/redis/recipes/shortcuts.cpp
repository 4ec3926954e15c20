#include "redis/recipes/shortcuts.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "redis/recipes/scripts.hpp"

namespace latchkey::detail::redis {
namespace {

using Context = RedisShortcuts::Context;
using Words = std::vector<std::string>;

/// Sends a shortcut's script. `on_reply` gets a reply that is no error; `done` gets the rest.
template <class OnReply>
void send_shortcut(const Context& context, CustomAcquire& shortcut, const ClaimPtr& claim,
                   const Script& script, const Words& keys, const Words& arguments,
                   Done<Answer> done, OnReply on_reply) {
  auto on_response = [&shortcut, claim, done = std::move(done),
                      on_reply](const Response& response) {
    bool& in_doubt = redis_claim(*claim).in_doubt;
    const bool may_have_run = response.error && response.error->fault.may_have_run;
    shortcut.declined =
        !in_doubt && (response.held_back || (response.side_key_refused() && !may_have_run));
    in_doubt = in_doubt || may_have_run;
    claim->needs_cleanup = in_doubt;
    if (shortcut.declined) return done(Answer{});
    if (response.error) return done(response.error->fault);
    on_reply(response, done);
  };
  using Views = std::vector<std::string_view>;
  context.router.send({.command = {script, Views(keys.begin(), keys.end()),
                                   Views(arguments.begin(), arguments.end())},
                       .slot = redis_claim(*claim).slot,
                       .done = std::move(on_response),
                       .traffic = {.replicas = claim->mode.replicas},
                       .takes_lock = true,
                       .needs_fresh_status = claim->mode.marker,
                       .direct_only = true});
}

std::string millis_text(Millis time) {
  return std::to_string(time.count());
}

// The claims own their shortcut, and a request owns its claim, so a reply may use `this`.
class RedisRunStart final : public RunStart {
 public:
  RedisRunStart(Context context, RunPlan plan) : context_{context}, plan_{std::move(plan)} {}

  void acquire(const ClaimPtr& claim, Done<Answer> done) override {
    // The marker's release may still be on its way, so its token must not be used again.
    declined = given_back_;
    if (declined) return context_.loop.defer([done = std::move(done)] { done(Answer{}); });
    token_ = claim->token;
    if (!marker) marker = side_claim(*claim, plan_.marker, claim->token, claim->owner);
    Words keys{claim->key, plan_.marker, plan_.record, plan_.unfinished, plan_.starting};
    if (claim->mode.fencing)
      keys.push_back(side_key(context_.options.prefix, redis_claim(*claim).slot, "fence"));
    const Words arguments{redis_claim(*claim).value(),
                          millis_text(claim->mode.ttl),
                          marker->token,
                          claim->owner,
                          std::to_string(context_.options.prefix.size()),
                          millis_text(plan_.period),
                          millis_text(plan_.tolerance),
                          millis_text(plan_.record_life),
                          millis_text(plan_.wall_clock)};
    sent = context_.loop.now();
    send_shortcut(context_, *this, claim, scripts::run_start, keys, arguments, std::move(done),
                  [this, claim](const Response& response, const Done<Answer>& then) {
                    on_reply(claim, response, then);
                  });
  }

  // A claim whose token has been changed is released too, but the run goes on under the new one.
  void before_release(const Claim& claim) override {
    if (kept || claim.token != token_) return;
    given_back_ = true;
    context_.backend.release(marker, [](const Result<bool>&) {});
  }

 private:
  enum Status : std::int64_t { not_due = 0, started = 1, unusual = 2 };

  void on_reply(const ClaimPtr& claim, const Response& response, const Done<Answer>& done) {
    const Reply reply = response.reply;
    declined = reply[0].integer() == unusual;
    for (const auto result : {RunOnceResult::running, RunOnceResult::done, RunOnceResult::failed}) {
      if (reply[1].text() == to_string(result)) skipped = result;
    }
    if (declined || reply[0].integer() == not_due) return done(Answer{});

    const auto fence = reply[1].integer();
    const std::string_view value = reply[3].text().value_or("");
    if (reply[0].integer() != started || !fence || value.size() <= token_size)
      return done(unexpected_reply());
    record =
        side_claim(*claim, plan_.record, value.substr(0, token_size), value.substr(token_size + 1));
    unfinished = side_claim(*claim, plan_.unfinished, marker->token, marker->token);
    note_set(*marker, reply[2], response);
    note_set(*record, reply[4], response);
    note_set(*unfinished, reply[4], response);
    context_.backend.on_granted(claim, response, {.granted = true, .fence = *fence}, done);
  }

  [[nodiscard]] ClaimPtr side_claim(const Claim& lock, const std::string& key,
                                    std::string_view token, std::string_view owner) const {
    return context_.backend.make_claim(
        {key, std::string{token}, std::string{owner}, {.replicas = lock.mode.replicas}});
  }

  static void note_set(Claim& claim, Reply ttl, const Response& response) {
    claim.mode.ttl = std::clamp(Millis{ttl.integer().value_or(0)}, Millis{1}, max_ttl);
    redis_claim(claim).granted_by = response.status().incarnation;
  }

  const Context context_;
  const RunPlan plan_;
  std::string token_;  // Of the last claim that asked.
  bool given_back_ = false;
};

class RedisBuildStart final : public BuildStart {
 public:
  RedisBuildStart(Context context, std::string key) : context_{context}, key_{std::move(key)} {}

  void acquire(const ClaimPtr& claim, Done<Answer> done) override {
    const SideKeys& side = context_.side_keys;
    const Words keys{key_, side.key("entry", key_), side.key("builds", key_),
                     side.key("spare", key_), claim->key};
    const Words arguments{"",
                          "0",
                          "builder",
                          millis_text(build_memory),
                          redis_claim(*claim).value(),
                          millis_text(claim->mode.ttl)};
    send_shortcut(context_, *this, claim, scripts::entry_look, keys, arguments, std::move(done),
                  [this, claim](const Response& response, const Done<Answer>& then) {
                    const auto series = response.reply[0].text();
                    if (!series) return then(Answer{});
                    mark = {std::string{*series}, response.reply[1].integer().value_or(0)};
                    context_.backend.on_granted(claim, response, {.granted = true}, then);
                  });
  }

 private:
  const Context context_;
  const std::string key_;
};

}  // namespace

std::shared_ptr<RunStart> RedisShortcuts::start_run(RunPlan plan) {
  return std::make_shared<RedisRunStart>(context_, std::move(plan));
}

std::shared_ptr<BuildStart> RedisShortcuts::start_build(std::string key) {
  return std::make_shared<RedisBuildStart>(context_, std::move(key));
}

}  // namespace latchkey::detail::redis

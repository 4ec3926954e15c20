#include "redis/cluster/cluster_seeds.hpp"

#include <algorithm>

namespace latchkey::detail::redis {

ClusterSeeds::ClusterSeeds(Loop& loop, const std::vector<Endpoint>& hosts,
                           const ConnectOptions& options, Hooks hooks)
    : several_hosts_{hosts.size() > 1},
      hooks_{std::move(hooks)},
      survey_{loop, *this, hosts, lookup_interval, options.timeout},
      probes_{loop, survey_, options} {}

bool ClusterSeeds::agree(const SeedView& one, const SeedView& other) {
  return one.standalone == other.standalone && may_be_one_cluster(one.map.ids, other.map.ids);
}

bool ClusterSeeds::majority_for(const SeedView& answer,
                                const std::vector<SeedView>& answers) const {
  const auto count = std::count_if(answers.begin(), answers.end(),
                                   [&](const SeedView& other) { return agree(answer, other); });
  return 2 * static_cast<std::size_t>(count) > answers_.size();
}

void ClusterSeeds::on_new_addresses() {
  probes_.close_all();
  answers_.assign(survey_.entries().size(), std::nullopt);
}

void ClusterSeeds::ask(std::size_t index, Survey::Answered done) {
  Connection& connection = probes_[index];
  connection.send({"CLUSTER", "SLOTS"}, [=, this, &connection](const Result<Reply>& result) {
    const Reply* reply = std::get_if<Reply>(&result);
    done(reply != nullptr ? on_reply(index, connection.server(), *reply) : std::get<Fault>(result));
  });
}

std::optional<Fault> ClusterSeeds::on_reply(std::size_t index, const ServerInfo& server,
                                            Reply reply) {
  SeedView answer{survey_.entries()[index].address};
  if (auto fault = fault_in(reply)) {
    answer.standalone = server.mode != ServerInfo::Mode::cluster;
    if (auto failure = map_failure(reply); failure && (fault->transient || !answer.standalone)) {
      return failure;
    }
    // Clients that picked different ones of unrelated servers would not exclude each other.
    if (answer.standalone && several_hosts_) {
      return Fault{
          Errc::invalid_argument,
          "the URL lists several hosts, but this one is not in a Cluster; name one server, "
          "or use Sentinel"};
    }
  } else {
    answer.map = slot_map_in(reply, answer.seed.name);
    if (answer.map.ranges.empty()) return outage("it knows of no node that serves a slot");
  }
  const std::optional<SeedView>& before = answers_[index];
  answer.changed = before && (before->changed || before->map.ranges != answer.map.ranges);
  answers_[index] = std::move(answer);
  return std::nullopt;
}

void ClusterSeeds::decide(const std::optional<Fault>& failure) {
  std::vector<SeedView> answers;
  for (std::size_t index = 0; index < answers_.size(); ++index) {
    if (!answers_[index] || !survey_.entries()[index].has_vote()) continue;
    answers.push_back(*answers_[index]);
    answers_[index]->changed = false;
  }
  // A seed that hides its map would agree with every Cluster.
  const auto named = [](const SeedView& answer) { return !answer.map.ids.empty(); };
  if (std::any_of(answers.begin(), answers.end(), named)) {
    std::erase_if(answers, [&](const SeedView& each) { return !named(each) && !each.standalone; });
  }
  hooks_.on_answers(answers, failure);
}

}  // namespace latchkey::detail::redis

// Inventory: what Cluster and Sentinel have in common.

#include "redis/admin/inventory.hpp"

#include <memory>

namespace latchkey::detail::redis {

void read_info(Reply reply, NodeReport& report) {
  report.facts = parse_info(reply.text().value_or(""));
  ServerStatus status;
  status.read(report.facts, Clock::now());
  report.evicting = status.evicting;
  report.online_replicas = status.online_replicas;
}

Inventory::Inventory(Loop& loop, const Config& config, ConnectOptions options, std::string prefix,
                     Done<NodeReports> done, std::shared_ptr<Inventory> previous)
    : previous_{std::move(previous)},
      loop_{loop},
      config_{config},
      options_{std::move(options)},
      sentinel_options_{.timeout = options_.timeout,
                        .tls = options_.tls,
                        .credentials = config.sentinel_credentials,
                        .to_sentinel = true},
      prefix_{std::move(prefix)},
      done_{std::move(done)} {
  config.service.empty() ? ask_seeds() : ask_sentinels();
}

void Inventory::ask(const Address& address, const ConnectOptions& options, Questions questions,
                    Done<Description> done) {
  Connection& connection = connections_.emplace_back(loop_, address, options, Connection::Hooks{});
  const auto said = std::make_shared<Description>();
  for (Question& question : questions) {
    const bool last = &question == &questions.back();
    connection.send(question.command,
                    [=, &connection, read = std::move(question.read)](const Result<Reply>& result) {
                      const Reply* reply = std::get_if<Reply>(&result);
                      if (reply != nullptr) read(*reply, *said);
                      if (!last) return;
                      said->server = connection.server();
                      reply != nullptr ? done(std::move(*said)) : done(std::get<Fault>(result));
                    });
  }
}

Inventory::Question Inventory::info() {
  return {{"INFO"}, [](Reply reply, Description& said) {
            if (const auto fault = fault_in(reply)) said.report.withheld = fault->cause;
            read_info(reply, said.report);
          }};
}

Inventory::Question Inventory::write_to(Slot slot) const {
  return {trial_write(side_key(prefix_, slot, "ping")), [](Reply reply, Description& said) {
            if (const auto text = reply.error())
              said.report.refusal = write_refusal(ServerError::parse(*text));
          }};
}

NodeReport& Inventory::add(const Visit& visit, NodeReport::Role role) {
  const Description* said = visit.value();
  NodeReport& report = reports_.emplace_back(said != nullptr ? said->report : NodeReport{});
  if (said == nullptr) report.fault = std::get<Fault>(visit.result);
  report.address = visit.address.text();
  report.role = role;
  return report;
}

void Inventory::finish() {
  for (Connection& each : connections_) each.drop(outage("the connection is no longer needed"));
  std::exchange(done_, nullptr)(std::move(reports_));
}

}  // namespace latchkey::detail::redis

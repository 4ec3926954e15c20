#pragma once

#include <deque>
#include <optional>
#include <string>

#include "store/node_report.hpp"

#include "etcd/config.hpp"
#include "etcd/member.hpp"
#include "net/fan_out.hpp"

namespace latchkey::detail::etcd {

/// One description of every member of a cluster. It asks the URL's hosts, and then the members that
/// they name, over connections of its own. It needs no quorum, ends within the timeout, and must
/// live until the loop stops.
class Inventory {
 public:
  /// `token` goes only to members of `cluster`. Either may be unknown: empty, or 0.
  Inventory(Loop& loop, const Config& config, Duration timeout, ClusterId cluster,
            std::string token, Done<NodeReports> done);

 private:
  struct Description {
    NodeReport report;
    ClusterId cluster = 0;
    std::vector<Peer> members;
  };
  using Visits = FanOut<Description>::Visits;

  void ask(const Address& address, Done<Description> done);
  void send(Member& member, const Request& request, Member::OnResponse done);
  void on_listed(const Visits& listed);
  void add(const Visits::value_type& visit, const Peer* named);
  void finish();

  Loop& loop_;
  const Member::Settings settings_;
  const Time deadline_;
  const ClusterId token_cluster_;
  const std::string token_;
  Done<NodeReports> done_;
  ClusterId cluster_ = 0;    // The one that most of the URL's addresses lead to.
  std::vector<Peer> peers_;  // Its members.
  NodeReports reports_;
  std::deque<Member> members_;
  std::optional<FanOut<Description>> listed_;
  std::optional<FanOut<Description>> named_;
};

}  // namespace latchkey::detail::etcd

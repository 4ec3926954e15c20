#include "cli/store.hpp"

#include <algorithm>
#include <iterator>
#include <sstream>

#include "cli/password_file.hpp"
#include "cli/typed.hpp"

#ifdef LATCHKEY_CLI_ETCD
#include <latchkey/etcd.hpp>
#endif
#ifdef LATCHKEY_CLI_REDLOCK
#include <latchkey/redlock.hpp>
#endif
#ifdef LATCHKEY_CLI_ZOOKEEPER
#include <latchkey/zookeeper.hpp>

#include "cli/base.hpp"
#endif

namespace latchkey::cli {
namespace {

std::vector<std::string> urls_in_environment(bool several) {
  for (const char* name : {"LATCHKEY_URL", "REDIS_URL"}) {
    std::string text = clean(variable(name));
    if (text.empty()) continue;
    if (!several) return {text};
    std::replace(text.begin(), text.end(), ',', ' ');
    std::istringstream list{text};
    return {std::istream_iterator<std::string>{list}, {}};
  }
  fail_usage("no server is named; give --url, or set LATCHKEY_URL or REDIS_URL");
}

}  // namespace

Store open_store(StoreArguments arguments) {
  auto& [urls, redlock, options, password_file] = arguments;
  if (urls.empty()) urls = urls_in_environment(redlock);
  options.credentials = credentials_from_file(password_file, urls);
  if (redlock) {
#ifdef LATCHKEY_CLI_REDLOCK
    return {Store::Kind::redlock, redlock::connect(std::move(urls), std::move(options))};
#else
    fail_usage("this latchkey was built without Redlock; build it with -DLATCHKEY_WITH_REDLOCK=ON");
#endif
  }
  if (urls.size() > 1) fail_usage("several --url need --redlock");

  const std::string scheme = Url::parse(urls.front()).scheme;
  if (scheme == "etcd" || scheme == "etcds") {
#ifdef LATCHKEY_CLI_ETCD
    return {Store::Kind::etcd, etcd::connect(urls.front(), std::move(options))};
#else
    fail_usage("this latchkey was built without etcd; build it with -DLATCHKEY_WITH_ETCD=ON");
#endif
  }
  if (scheme == "zk" || scheme == "zks") {
#ifdef LATCHKEY_CLI_ZOOKEEPER
    return {Store::Kind::zookeeper, zookeeper::connect(urls.front(), std::move(options))};
#else
    fail_usage(
        "this latchkey was built without ZooKeeper; build it with -DLATCHKEY_WITH_ZOOKEEPER=ON");
#endif
  }
  return {Store::Kind::redis, Client{urls.front(), std::move(options)}};
}

void say_warning(const Event& event) {
  // A failed acquisition is also thrown, and is reported from there.
  // A server that could evict but has room is for doctor to mention, not for every run from cron.
  const bool is_news =
      event.kind != Event::Kind::acquire_failed && event.kind != Event::Kind::eviction_risk;
  if (event.warning() && is_news) say(event.message);
}

}  // namespace latchkey::cli

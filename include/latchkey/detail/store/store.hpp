#pragma once

#include <functional>
#include <memory>

#include <latchkey/options.hpp>

namespace latchkey::detail {

class Admin;
class Backend;
class Listener;
class Loop;
class Shortcuts;
class SideKeys;
class Transfers;
class Values;

/// A store, as one interface for each kind of user. The lock uses only the first. Their requests
/// all keep Backend's rules.
struct Store {
  std::shared_ptr<Backend> backend;
  std::shared_ptr<Admin> admin;
  std::shared_ptr<SideKeys> side_keys;
  std::shared_ptr<Values> values = {};        ///< Null if it keeps none.
  std::shared_ptr<Transfers> transfers = {};  ///< Null if it has none.
  std::shared_ptr<Shortcuts> shortcuts = {};  ///< Null if it has none.
};

using StoreFactory = std::function<Store(Loop&, Listener&, const ClientOptions&)>;

}  // namespace latchkey::detail

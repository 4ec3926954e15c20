#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <latchkey/async.hpp>
#include <latchkey/break_lock.hpp>
#include <latchkey/client.hpp>
#include <latchkey/election.hpp>
#include <latchkey/error.hpp>
#include <latchkey/event.hpp>
#include <latchkey/fence.hpp>
#include <latchkey/inspect.hpp>
#include <latchkey/lock.hpp>
#include <latchkey/metrics.hpp>
#include <latchkey/mutex.hpp>
#include <latchkey/run_once.hpp>
#include <latchkey/shared_mutex.hpp>
#include <latchkey/single_flight.hpp>
#include <latchkey/version.hpp>

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
